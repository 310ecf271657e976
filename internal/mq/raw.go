package mq

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A JSON body is stored on one line, as replies carry it. If it was posted raw, the whitespace that it lost is noted
// at the end of its Meta, so that the sender's bytes can be had back without storing them twice:
//
//	,"spaces":"1\n  6\n1\n","spaced":true}
//
// The note alternates a count of the body's bytes to copy with the whitespace, or byte order mark, that follows them.
// It is a storage format, which halfpast.raw_bytes reads too. A message that lost nothing has no note.
const (
	spacesName = `,"spaces":`
	spacedMark = `,"spaced":true}` // lets a reader tell from the last bytes of Meta that there is a note
)

var textType = regexp.MustCompile(`(?i)^\s*(text/[^;]*|application/x-www-form-urlencoded)\s*(;|$)`)

var jsonType = regexp.MustCompile(`(?i)^[^;]*\+json\s*(;|$)`)

// IsText reports whether a content type is one whose bytes are carried in body as a JSON string.
func IsText(contentType string) bool {
	return textType.MatchString(contentType) && !jsonType.MatchString(contentType)
}

// noteSpaces returns meta with a note of what sent has and body lacks. Body must be sent less some whitespace.
func noteSpaces(meta, sent, body []byte) []byte {
	if len(sent) <= len(body) {
		return meta
	}
	var note []byte
	copied := 0
	for _, c := range sent {
		if len(body) > 0 && body[0] == c {
			body = body[1:]
			copied++
			continue
		}
		if copied > 0 || note == nil {
			note = strconv.AppendInt(note, int64(copied), 10)
			copied = 0
		}
		note = append(note, c)
	}
	meta = append(meta[:len(meta)-1], spacesName...)
	meta = appendString(meta, string(note))
	return append(meta, spacedMark...)
}

// cutSpaces splits Meta into the members that replies show, with the opening brace but not the closing one, and the
// note of whitespace as a JSON string, if there is one.
func (m *Message) cutSpaces() (shown, note []byte) {
	rest, spaced := bytes.CutSuffix(m.Meta, []byte(spacedMark))
	if !spaced {
		return m.Meta[:len(m.Meta)-1], nil
	}
	opening := bytes.LastIndexByte(rest[:len(rest)-1], '"') // the note has no quote inside it
	return rest[:opening-len(spacesName)], rest[opening:]
}

// RawBytes returns the body as it was posted raw. For any other message it returns the bytes that, posted raw under
// its content type, would give the same body.
func (m *Message) RawBytes() ([]byte, error) {
	if m.binary() {
		return m.Body, nil
	}
	if _, note := m.cutSpaces(); note != nil {
		return restoreSpaces(m.Body, note)
	}
	if bytes.HasPrefix(m.Body, []byte(`"`)) && IsText(m.Fields().ContentType) {
		return jsontext.AppendUnquote(nil, m.Body)
	}
	return m.Body, nil
}

func restoreSpaces(body, quotedNote []byte) ([]byte, error) {
	note, err := jsontext.AppendUnquote(nil, quotedNote)
	if err != nil {
		return nil, err
	}
	sent := make([]byte, 0, len(body)+len(note))
	count := 0
	for _, c := range note {
		if '0' <= c && c <= '9' {
			count = min(count*10+int(c-'0'), len(body))
			continue
		}
		sent = append(append(sent, body[:count]...), c)
		body = body[count:]
		count = 0
	}
	return append(sent, body...), nil
}
