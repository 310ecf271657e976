package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// maxInputBytes bounds a file or a line. It is far above the server's default limit, which gives the better message.
const maxInputBytes = 256 << 20

// labels are the flags that describe a message.
type labels struct {
	Tag         string            `help:"A tag, for filters."`
	Key         []string          `sep:"none" help:"A business key to look it up by. May be repeated."`
	OrderKey    string            `help:"Messages that share it go to one queue, in order."`
	Property    map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A property, for filters. May be repeated."`
	ContentType string            `help:"A label, returned as given."`
	Priority    int               `help:"On a priority topic: from 0, the lowest."`
	TTL         string            `name:"ttl" placeholder:"DURATION" help:"Groups do not deliver it once it has been in the log for this long."`
	Text        bool              `xor:"form" help:"Send the body as a string, even if it looks like JSON."`
	Binary      bool              `xor:"form" help:"Send the body as bytes, exactly as they are."`
}

func (l labels) message() api.NewMessage {
	return api.NewMessage{
		Tag: l.Tag, Keys: l.Key, OrderKey: l.OrderKey, Properties: l.Property, ContentType: l.ContentType, Priority: l.Priority,
		TTL: l.TTL,
	}
}

// decoding drops a byte order mark, and turns the UTF-16 that PowerShell writes into UTF-8.
func decoding() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// fill sets the body: JSON if data is JSON, else a string if it is text, else bytes.
// What was evidently meant as JSON is refused if it is not.
func (l labels) fill(m *api.NewMessage, data []byte, fileName string) error {
	text, _, err := transform.Bytes(decoding(), data)
	isText := err == nil && utf8.Valid(text)
	trimmed := bytes.TrimSpace(text)
	meantAsJSON := strings.EqualFold(filepath.Ext(fileName), ".json")
	switch {
	case l.Binary:
		m.BodyBase64 = append([]byte{}, data...)
	case !isText && (l.Text || meantAsJSON):
		return badInput("the body is not UTF-8; save it as UTF-8, or send its bytes with --binary")
	case !l.Text && isText && json.Valid(text):
		m.Body = trimmed
	case !l.Text && (!utf8.Valid(data) || bytes.Contains(data, []byte{0})) && !meantAsJSON:
		m.BodyBase64 = data
	case !l.Text && (meantAsJSON || bytes.IndexAny(trimmed, "{[") == 0):
		return badInput("the body is not valid JSON: %w; use --text to send it as a string, or --lines for JSON lines", syntaxError(text))
	default:
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(string(text))
		m.Body = quoted.Bytes()
		return err
	}
	return nil
}

// syntaxError says why data is not JSON, or is nil if it is.
func syntaxError(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8")
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	}
	return err
}

// open opens a file, or standard input for "-".
func open(name string) (io.ReadCloser, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, badInput("%w", err)
	}
	return file, nil
}

func readFile(name string) ([]byte, error) {
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxInputBytes+1))
	if err != nil {
		return nil, badInput("%w", err)
	}
	if len(data) > maxInputBytes {
		return nil, badInput("%s is too large for one message; use --lines for JSON lines", name)
	}
	return data, nil
}

// parseEnvelope reads a message as the API takes it. What it leaves out comes from defaults.
func parseEnvelope(line []byte, defaults api.NewMessage) (api.NewMessage, error) {
	envelope := struct {
		api.NewMessage
		Properties map[string]any `json:"properties"`
	}{NewMessage: defaults}
	envelope.Keys = nil // or the decoder would write into the defaults' array
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(&envelope); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			field := cmp.Or(strings.TrimPrefix(wrong.Field, "NewMessage."), "a message")
			return defaults, fmt.Errorf("%s cannot be a JSON %s", field, wrong.Value)
		}
		return defaults, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	m := envelope.NewMessage
	if (m.Body == nil) == (m.BodyBase64 == nil) {
		return m, errors.New(`a message needs exactly one of "body" and "body_base64"`)
	}
	if m.Keys == nil {
		m.Keys = defaults.Keys
	}
	m.Properties = map[string]string{}
	maps.Copy(m.Properties, defaults.Properties)
	for name, value := range envelope.Properties {
		switch value.(type) {
		case string, json.Number, bool:
			m.Properties[name] = fmt.Sprint(value)
		default:
			return m, fmt.Errorf("property %q must be a string, number or boolean", name)
		}
	}
	return m, nil
}

// forLibrary turns a message as the API takes it into one as the client library does.
func forLibrary(m api.NewMessage) (client.Message, error) {
	out := client.Message{
		Topic: m.Topic, Body: m.Body, ContentType: m.ContentType, Tag: m.Tag, Properties: m.Properties, Keys: m.Keys,
		OrderKey: m.OrderKey, Priority: m.Priority, DeliverAt: m.DeliverAt, DelayLevel: m.DelayLevel, Timer: m.Timer,
	}
	if m.BodyBase64 != nil {
		out.Body = m.BodyBase64
	}
	if m.TTL != "" {
		ttl, err := mq.ParseDuration("ttl", m.TTL, time.Millisecond, mq.Forever)
		if err != nil {
			return out, err
		}
		out.TTL = ttl
	}
	if m.Delay == "" {
		return out, nil
	}
	delay, err := mq.ParseDuration("delay", m.Delay, 0, mq.Forever)
	out.Delay = cmp.Or(delay, -1) // to the library, zero is no delay at all
	return out, err
}

// parseTime reads a flag that may be empty.
func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	at, err := mq.ParseTime(flag, text)
	if err != nil {
		return at, badInput("%w", err)
	}
	return at, nil
}
