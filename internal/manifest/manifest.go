// Package manifest keeps a server's topics, groups, schedules and producers in a YAML file: it is `halfpast export` and
// `halfpast apply`. It is a client of the API, and borrows the server's validation so that it can refuse a file before
// it has changed anything. It is the binary's own and is not meant for import by users.
package manifest

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// File is the settings of one namespace, under the API's names. A nil setting is one that the file leaves out.
type File struct {
	Topics    map[string]Topic    `yaml:"topics"`
	Producers map[string]Producer `yaml:"producers"`
}

// Topic is a topic's settings, and what it contains.
type Topic struct {
	TopicSettings `yaml:",inline"`

	Groups    map[string]Group    `yaml:"groups,omitempty"`
	Schedules map[string]Schedule `yaml:"schedules,omitempty"`
}

// TopicSettings are a topic's own settings.
type TopicSettings struct {
	Queues         *Count  `yaml:"queues,omitempty"`
	PriorityLevels *Count  `yaml:"priority_levels,omitempty"`
	Retention      *string `yaml:"retention,omitempty"`
	KeepUnconsumed *bool   `yaml:"keep_unconsumed,omitempty"`
}

// Group is a group's settings.
type Group struct {
	Mode           *string   `yaml:"mode,omitempty"`
	Start          *string   `yaml:"start,omitempty"`
	Tags           *string   `yaml:"tags,omitempty"`
	Filter         *string   `yaml:"filter,omitempty"`
	Lease          *string   `yaml:"lease,omitempty"`
	MaxAttempts    *Count    `yaml:"max_attempts,omitempty"`
	Backoff        *[]string `yaml:"backoff,omitempty,flow"`
	OnExhausted    *string   `yaml:"on_exhausted,omitempty"`
	ConsumerExpiry *string   `yaml:"consumer_expiry,omitempty"`
	MaxInFlight    *Count    `yaml:"max_in_flight,omitempty"`
	Rate           *float64  `yaml:"rate,omitempty"`
	Push           *Push     `yaml:"push,omitempty"`
	Paused         *bool     `yaml:"paused,omitempty"`
}

// Push is where and how a group's messages are sent.
type Push struct {
	URL     string            `yaml:"url"`
	Timeout *string           `yaml:"timeout,omitempty"`
	Format  *string           `yaml:"format,omitempty"`
	Headers map[string]string `yaml:"headers,omitempty"`
}

// Schedule is a schedule's settings.
type Schedule struct {
	Cron     string   `yaml:"cron"`
	Timezone *string  `yaml:"timezone,omitempty"`
	Paused   *bool    `yaml:"paused,omitempty"`
	Message  *Message `yaml:"message,omitempty"`
}

// Message is what a schedule publishes.
type Message struct {
	ContentType string            `yaml:"content_type,omitempty"`
	Tag         string            `yaml:"tag,omitempty"`
	Keys        []string          `yaml:"keys,omitempty,flow"`
	OrderKey    string            `yaml:"order_key,omitempty"`
	Priority    Count             `yaml:"priority,omitempty"`
	TTL         string            `yaml:"ttl,omitempty"`
	Properties  map[string]string `yaml:"properties,omitempty"`
	Body        yaml.Node         `yaml:"body,omitempty"` // a node keeps the order of keys and every digit of a number
	BodyBase64  *string           `yaml:"body_base64,omitempty"`
}

// Producer is a producer's settings.
type Producer struct {
	CheckURL      *string `yaml:"check_url,omitempty"`
	CheckAfter    *string `yaml:"check_after,omitempty"`
	CheckInterval *string `yaml:"check_interval,omitempty"`
	CheckTimeout  *string `yaml:"check_timeout,omitempty"`
	MaxChecks     *Count  `yaml:"max_checks,omitempty"`
	OnExhausted   *string `yaml:"on_exhausted,omitempty"`
}

// Count is a whole number. Into a plain int, the decoder would cut 2.5 down to 2.
type Count int

// UnmarshalYAML refuses all but a whole number.
func (c *Count) UnmarshalYAML(node *yaml.Node) error {
	if node.ShortTag() != "!!int" {
		return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: expected a whole number, without quotes", node.Line)}}
	}
	return node.Decode((*int)(c))
}

// YAML returns the file's text, with names in order.
func (f *File) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(f); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}
