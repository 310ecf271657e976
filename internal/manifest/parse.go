package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Source is a file as it was read, which knows the line of each part.
type Source struct {
	File
	root *yaml.Node
}

// MistakeError is what is wrong with a file, a line for each mistake.
type MistakeError struct{ Lines []string }

func (e *MistakeError) Error() string { return strings.Join(e.Lines, "\n") }

func mistake(format string, args ...any) error {
	return &MistakeError{Lines: []string{fmt.Sprintf(format, args...)}}
}

// Parse reads a file's text, which must be UTF-8.
func Parse(text []byte) (*Source, error) {
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, mistake("line %d: this is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	source := &Source{root: root}
	// A node cannot be decoded strictly, so the text is read again.
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&source.File); err != nil {
		return nil, reword(err)
	}
	return source, nil
}

// onlyDocument refuses an empty file, which a failed export leaves behind and which would prune everything.
func onlyDocument(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var documents []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, reword(err)
		}
		documents = append(documents, document.Content[0])
	}
	for i, document := range documents {
		if i > 0 && document.ShortTag() != "!!null" {
			return nil, mistake("line %d: a second document begins here; keep all in one, without ---", document.Line)
		}
	}
	if len(documents) == 0 || documents[0].ShortTag() == "!!null" {
		return nil, mistake("the file is empty; for no topics at all, write topics: {}")
	}
	return documents[0], nil
}

// rewordings put the decoder's messages, which speak of Go's types, in the file's terms. They drop the values that it
// quotes, as one may be a secret.
var rewordings = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`field (.*) not found in type manifest\.File`), `"$1" is not known here; use topics or producers`},
	{regexp.MustCompile(`field (.*) not found in type manifest\.(\w+)`), `"$1" is not a setting of a $2; check its spelling and indentation`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into (map|manifest\.).*`), `expected lines of the form "name: value"`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into \[\].*`), `expected a list, such as [a, b]`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into bool`), `expected true or false`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into (float64|int)`), `expected a number, without quotes`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into string`), `expected text; put it in quotes if it starts with [ or {`},
	{
		regexp.MustCompile(`did not find expected alphabetic.*|found character that cannot start.*|found a tab.*`),
		`$0; indent with spaces, and put quotes around a value that starts with * or @`,
	},
}

func reword(err error) error {
	lines := []string{strings.TrimPrefix(err.Error(), "yaml: ")}
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		lines = many.Errors
	}
	for i := range lines {
		for _, r := range rewordings {
			lines[i] = r.from.ReplaceAllString(lines[i], r.to)
		}
	}
	return &MistakeError{Lines: lines}
}

// line returns the line of the last key of a path that the file has.
func (s *Source) line(path []string) int {
	node := s.root
	line := node.Line
	for _, name := range path {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		if node.Kind != yaml.MappingNode {
			break
		}
		inner := &yaml.Node{}
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == name {
				line = pair[0].Line
				inner = pair[1]
			}
		}
		node = inner
	}
	return line
}
