package manifest

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/halfpast/halfpast/internal/mq"
)

// Difference is a setting that changes. Its values are fit to print: they hold no secret, and "" means none.
type Difference struct {
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// differences compares two resolved resources of one kind.
func differences(was, want any) ([]Difference, error) {
	before, err := flatten(was)
	if err != nil {
		return nil, err
	}
	after, err := flatten(want)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	var found []Difference
	for _, setting := range slices.Sorted(maps.Keys(all)) {
		if before[setting] != after[setting] {
			found = append(found, Difference{Setting: setting, From: printable(setting, before[setting]), To: printable(setting, after[setting])})
		}
	}
	return found, nil
}

// flatten returns each setting's value by its dotted name.
func flatten(resource any) (map[string]string, error) {
	var root yaml.Node
	if err := root.Encode(resource); err != nil {
		return nil, err
	}
	settings := map[string]string{}
	return settings, flattenInto(settings, "", &root)
}

func flattenInto(settings map[string]string, prefix string, mapping *yaml.Node) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		setting := prefix + pair[0].Value
		value := pair[1]
		isBody := setting == "message.body"
		switch {
		case value.Kind == yaml.MappingNode && !isBody:
			if err := flattenInto(settings, setting+".", value); err != nil {
				return err
			}
		case value.Kind == yaml.ScalarNode && value.Value != "" && !isBody:
			settings[setting] = value.Value
		default:
			text, err := bodyToJSON(value)
			if err != nil {
				return err
			}
			settings[setting] = string(text)
		}
	}
	return nil
}

func printable(setting, value string) string {
	switch {
	case value == "":
		return ""
	case setting == "push.url" || setting == "check_url":
		return hideURL(value)
	case strings.HasPrefix(setting, "push.headers."):
		return mq.Hidden
	default:
		return value
	}
}
