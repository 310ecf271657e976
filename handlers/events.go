package handlers

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// eventOf returns a request's ce-* headers, the attributes of a CloudEvent in binary mode, by their names in lower
// case. Of a header that is repeated it takes the first.
func eventOf(r *http.Request) map[string]string {
	var attributes map[string]string
	for name, values := range r.Header {
		if !strings.HasPrefix(name, "Ce-") {
			continue
		}
		if attributes == nil {
			attributes = map[string]string{}
		}
		attributes[strings.ToLower(name)] = decodeAttribute(values[0])
	}
	return attributes
}

// decodeAttribute undoes the quotes and the one round of percent-encoding that CloudEvents' HTTP binding allows. Many
// senders encode nothing, so a value that cannot have been encoded, such as "100%", stays as it is.
func decodeAttribute(value string) string {
	if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
		value = unquoted
	}
	decoded, err := url.PathUnescape(value)
	if err != nil || !utf8.ValidString(decoded) {
		return value
	}
	return decoded
}
