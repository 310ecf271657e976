package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// maxBodyBytes is the most that a server can be set to take. It bounds what aliases can expand to, as the encoder's own
// limit on depth does for an alias that contains itself.
const maxBodyBytes = 256 << 20

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// bodyToYAML returns a JSON body as a node, or the zero node if there is no body.
func bodyToYAML(body []byte) (yaml.Node, error) {
	if len(body) == 0 {
		return yaml.Node{}, nil
	}
	node, err := readValue(jsontext.NewDecoder(bytes.NewReader(body), jsontext.AllowDuplicateNames(true)))
	return *node, err
}

func readValue(in *jsontext.Decoder) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	token, err := in.ReadToken()
	if err != nil {
		return node, err
	}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	case '"':
		node.Value = token.String()
		if !plainWord.MatchString(node.Value) {
			node.Style = yaml.DoubleQuotedStyle
		}
		node.Tag = "!!str"
		return node, nil
	default:
		node.Value = token.String()
		return node, nil
	}
	for in.PeekKind() != '}' && in.PeekKind() != ']' {
		item, err := readValue(in)
		if err != nil {
			return node, err
		}
		node.Content = append(node.Content, item)
	}
	_, err = in.ReadToken()
	return node, err
}

// plainWord matches text that needs no quotes, unless it is a word such as true, which the encoder quotes itself.
var plainWord = regexp.MustCompile(`^\pL[\pL\pN_-]*$`)

// bodyToJSON is the reverse of bodyToYAML.
func bodyToJSON(node *yaml.Node) ([]byte, error) {
	if node.IsZero() {
		return nil, nil
	}
	var body bytes.Buffer
	err := writeValue(jsontext.NewEncoder(&body, jsontext.AllowDuplicateNames(true)), node)
	return bytes.TrimSpace(body.Bytes()), err
}

func writeValue(out *jsontext.Encoder, node *yaml.Node) error {
	switch {
	case out.OutputOffset() > maxBodyBytes:
		return errors.New("its aliases make it too large")
	case node.Kind == yaml.AliasNode:
		return writeValue(out, node.Alias)
	case node.Kind == yaml.MappingNode:
		return writeObject(out, node)
	case node.Kind == yaml.SequenceNode:
		return writeArray(out, node)
	case node.Style == 0 && jsonNumber.MatchString(node.Value):
		return out.WriteValue(jsontext.Value(node.Value))
	case node.ShortTag() == "!!int" || node.ShortTag() == "!!float":
		return errors.New(node.Value + " is not a number as JSON writes them; rewrite it, or put it in quotes")
	case node.ShortTag() == "!!bool" || node.ShortTag() == "!!null":
		var value any
		if err := node.Decode(&value); err != nil {
			return err
		}
		return json.MarshalEncode(out, value)
	default:
		return out.WriteToken(jsontext.String(node.Value))
	}
}

func writeObject(out *jsontext.Encoder, node *yaml.Node) error {
	if err := out.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Kind != yaml.ScalarNode || pair[0].ShortTag() == "!!merge" {
			return errors.New("its keys must be plain text; write out what << or an alias stands for")
		}
		if err := out.WriteToken(jsontext.String(pair[0].Value)); err != nil {
			return err
		}
		if err := writeValue(out, pair[1]); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndObject)
}

func writeArray(out *jsontext.Encoder, node *yaml.Node) error {
	if err := out.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, item := range node.Content {
		if err := writeValue(out, item); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndArray)
}
