package cli

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/halfpast/halfpast/client/api"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
	// excerptWidth is how much of a body or an error fits in a table.
	excerptWidth = 60
)

// escape makes text safe for a terminal, and keeps it on one line. It uses JSON's
// escapes, so that compact JSON means the same afterwards.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\r':
			out.WriteString(`\r`)
		case r == '\t':
			out.WriteString(`\t`)
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// cell is a value as people read it, with "-" for one that is absent.
func cell(value any) string {
	var text string
	switch v := value.(type) {
	case time.Time:
		if !v.IsZero() {
			text = v.Local().Format(timeLayout)
		}
	case []string:
		text = strings.Join(v, ",")
	case *int:
		text = optional(v)
	case *int64:
		text = optional(v)
	case *float64:
		text = optional(v)
	default:
		text = fmt.Sprint(v)
	}
	if text == "" {
		return "-"
	}
	return escape(text)
}

func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// columnsOf counts terminal columns. text/tabwriter counts runes, and so misaligns Chinese.
func columnsOf(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case r >= utf8.RuneSelf && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

func excerpt(text string) string {
	used := 0
	for i, r := range text {
		if used += max(1, columnsOf(string(r))); used > excerptWidth {
			return text[:i] + "..."
		}
	}
	return text
}

func bodyText(body, bytes []byte) string {
	if body == nil {
		return "base64:" + base64.StdEncoding.EncodeToString(bytes)
	}
	return string(body)
}

func bodyOf(m api.Message) string { return bodyText(m.Body, m.BodyBase64) }

// position is queue/offset, for a message that is in the log.
func position(queue *int, offset *int64) string {
	if queue == nil || offset == nil {
		return ""
	}
	return fmt.Sprintf("%d/%d", *queue, *offset)
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
