package webhook

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// A publisher chooses a message's content type, tag and properties, and all of them can end up in headers. Whatever
// would make the request invalid is encoded, replaced or dropped here, so that no message is undeliverable.

var (
	jsonType  = []string{"application/json"}
	bytesType = []string{"application/octet-stream"}
)

// encodePush returns the headers and the body of a push.
func encodePush(g *mq.Group, d Delivery) (http.Header, []byte, error) {
	const usualHeaders = 8
	header := make(http.Header, usualHeaders)
	for name, value := range g.Push.Settings.Headers {
		header.Set(name, value)
	}
	if d.test {
		header.Set("Halfpast-Test", "true")
	}
	if d.HasProperties() {
		addTrace(header, d.Fields().Properties)
	}
	topic := g.Topic.Name
	if g.Push.Format == mq.PushMessage {
		header["Content-Type"] = jsonType
		return header, encodeMessage(d, topic), nil
	}

	fields := d.Fields()
	header["Content-Type"] = contentType(fields)
	header.Set("Halfpast-Topic", topic)
	header.Set("Halfpast-Attempt", strconv.Itoa(d.Attempt))
	if fields.Tag != "" {
		// With no "+" for a space, the decoders of both paths and queries read it right.
		header.Set("Halfpast-Tag", strings.ReplaceAll(url.QueryEscape(fields.Tag), "+", "%20"))
	}
	if g.Push.Format == mq.PushCloudEvents {
		addEvent(header, d, topic)
	}
	body, err := d.RawBytes()
	return header, body, err
}

// encodeMessage returns a message as a receive gives it, without a receipt.
func encodeMessage(d Delivery, topic string) []byte {
	body := append(make([]byte, 0, d.Size()), '{')
	body = d.AppendMembers(body, topic)
	body = strconv.AppendInt(append(body, `,"attempt":`...), int64(d.Attempt), 10)
	if d.Redriven {
		body = append(body, `,"redriven":true`...)
	}
	if d.test {
		body = append(body, `,"test":true`...)
	}
	return append(body, '}')
}

func contentType(f *mq.Fields) []string {
	if f.ContentType == "" && !f.Binary {
		return jsonType
	}
	media, _, err := mime.ParseMediaType(f.ContentType)
	if err != nil || !strings.Contains(media, "/") || !mq.FitsHeader(f.ContentType) {
		return bytesType
	}
	return []string{f.ContentType}
}

// addTrace passes a message's trace on. A tracestate means nothing without its parent.
func addTrace(header http.Header, properties map[string]string) {
	names := []string{"baggage"}
	if validTraceparent(properties["traceparent"]) {
		names = append(names, "traceparent", "tracestate")
	}
	for _, name := range names {
		if value := properties[name]; value != "" && mq.FitsHeader(value) {
			header.Set(name, value)
		}
	}
}

// validTraceparent adds to the form what W3C Trace Context forbids: the version ff, and an id of zeros.
func validTraceparent(text string) bool {
	if !mq.TraceparentForm.MatchString(text) {
		return false
	}
	parts := strings.Split(text, "-")
	return parts[0] != "ff" && strings.Trim(parts[1], "0") != "" && strings.Trim(parts[2], "0") != ""
}

var eventAttribute = regexp.MustCompile(`^ce-[a-z0-9]+$`)

// addEvent adds the attributes of a CloudEvent in binary mode.
func addEvent(header http.Header, d Delivery, topic string) {
	fields := d.Fields()
	header.Set("Ce-Specversion", "1.0")
	header.Set("Ce-Id", d.ID.String())
	header.Set("Ce-Source", "/topics/"+topic)
	header.Set("Ce-Type", encodeAttribute(cmp.Or(fields.Tag, "halfpast.message")))
	for name, value := range fields.Properties {
		if eventAttribute.MatchString(name) && validAttribute(name, value) {
			header.Set(name, encodeAttribute(value))
		}
	}
}

// validAttribute reports whether an event is still valid with a property as one of its attributes.
func validAttribute(name, value string) bool {
	switch name {
	case "ce-specversion", "ce-datacontenttype", "ce-data":
		return false
	case "ce-id", "ce-type", "ce-subject":
		return value != ""
	case "ce-time":
		_, err := time.Parse(time.RFC3339, value)
		return err == nil
	case "ce-source", "ce-dataschema":
		u, err := url.Parse(encodeAttribute(value))
		return err == nil && value != "" && (u.IsAbs() || name == "ce-source")
	}
	return true
}

// encodeAttribute percent-encodes just what CloudEvents' HTTP binding says to, which no encoder of net/url does.
func encodeAttribute(value string) string {
	encoded := make([]byte, 0, len(value))
	for _, b := range []byte(value) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			encoded = fmt.Appendf(encoded, "%%%02X", b)
		} else {
			encoded = append(encoded, b)
		}
	}
	return string(encoded)
}
