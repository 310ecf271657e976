package mq

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/internal/api"
)

// PushFormat is what a push's body holds. The values are stored, and are the API's too.
type PushFormat string

// The formats.
const (
	PushMessage     PushFormat = "message"
	PushRaw         PushFormat = "raw"
	PushCloudEvents PushFormat = "cloudevents"
)

const (
	// PushMargin is by how much a push's lease outlasts its timeout. It is the time to store the lease and the outcome.
	PushMargin = 5 * time.Second
	// DefaultPushesInFlight is the max_in_flight of a push group that sets none.
	DefaultPushesInFlight = 16

	maxPushTimeout     = 15 * time.Minute
	maxPushHeaders     = 32
	maxPushHeaderBytes = 8 << 10 // all names and values together
)

// PushSettings say where and how a group's messages are sent. Their JSON is a storage format. A group's copies share
// them, so they are replaced and never changed.
type PushSettings struct {
	URL       string            `json:"url"`
	Timeout   string            `json:"timeout"`
	Format    string            `json:"format"`
	Headers   map[string]string `json:"headers,omitempty"`
	Secret    string            `json:"secret"`
	OldSecret OldSecret         `json:"old_secret,omitzero"`
	// Generation changes whenever what is known of the endpoint's health stops counting: with the fields that a PUT
	// sets, and on resume. The group's state notes the generation that its knowledge is of.
	Generation int64 `json:"generation"`
}

// Push is a group's push settings, ready for use.
type Push struct {
	Settings *PushSettings
	Timeout  time.Duration
	Format   PushFormat
}

// Lease returns how long a push is leased for.
func (p *Push) Lease() time.Duration { return p.Timeout + PushMargin }

// patchPush returns a group's push settings after a PUT, or nil if it is then a pull group.
func (g *Group) patchPush(sent nullable.Nullable[api.PushSettings]) *PushSettings {
	was := g.Settings.Push
	if sent.IsNull() {
		return nil
	}
	if !sent.IsSpecified() {
		return was
	}
	def := PushSettings{Timeout: "10s", Format: string(PushMessage)}
	if was == nil {
		was = new(def)
		was.Secret = NewSecret()
	}
	in := sent.MustGet()
	s := *was
	patch(&s.URL, in.URL, def.URL)
	patch(&s.Timeout, in.Timeout, def.Timeout)
	patch(&s.Format, in.Format, def.Format)
	patch(&s.Headers, in.Headers, def.Headers)
	if s.URL == was.URL && s.Timeout == was.Timeout && s.Format == was.Format && maps.Equal(s.Headers, was.Headers) {
		return was
	}
	return g.nextGeneration(s)
}

// nextGeneration takes its number from the group's version, which is never the same twice.
func (g *Group) nextGeneration(s PushSettings) *PushSettings {
	s.Generation = g.Version
	return &s
}

// ResumedSettings returns a group's settings after a resume, which gives a push group's endpoint a fresh start.
func (g *Group) ResumedSettings() GroupSettings {
	s := g.Settings
	if s.Push != nil {
		s.Push = g.nextGeneration(*s.Push)
	}
	return s
}

// RequirePush refuses a pull group.
func (g *Group) RequirePush() error {
	if g.Push != nil {
		return nil
	}
	return Errorf(api.ProblemCodeWrongMode, `group %q has no push; set one with {"push": {"url": "https://..."}} in its PUT`, g.Name)
}

// RefusePull is the answer to a receive or a stream on a push group.
func (g *Group) RefusePull() error {
	return Errorf(api.ProblemCodeWrongMode,
		`group %q has its messages pushed to a URL; use another group, or make it a pull group with {"push": null}`, g.Name)
}

// WithNewSecret returns a push group after a rotation of its secret.
func (g Group) WithNewSecret(in api.SecretRotation, now time.Time) (Group, error) {
	if err := g.RequirePush(); err != nil {
		return g, err
	}
	s := *g.Settings.Push
	old, err := Retire(s.Secret, in, now)
	s.Secret = NewSecret()
	s.OldSecret = old
	g.Settings.Push = &s
	return g, err
}

// parse validates the settings, but for the URL's form, which is the sender's to know. It returns nil for nil.
func (s *PushSettings) parse() (*Push, error) {
	if s == nil {
		return nil, nil //nolint:nilnil // A pull group has no push, and that is no error.
	}
	var p parser
	if s.URL == "" {
		p.check(Invalid("url", `is missing; send the endpoint's URL, or "push": null for a pull group`))
	}
	p.check(checkOneOf("format", s.Format, string(PushMessage), string(PushRaw), string(PushCloudEvents)))
	p.check(checkPushHeaders(s.Headers))
	timeout := p.duration("timeout", s.Timeout, time.Millisecond, maxPushTimeout)
	return &Push{Settings: s, Timeout: timeout, Format: PushFormat(s.Format)}, Within("push", p.err)
}

var (
	headerName = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	// ownHeader matches the headers that frame a request, and those that a push sets itself.
	ownHeader = regexp.MustCompile(`(?i)^((webhook|halfpast|ce)-.*|content-(length|type|encoding)|host|connection|keep-alive|` +
		`proxy-connection|te|trailer|transfer-encoding|upgrade|expect|traceparent|tracestate|baggage)$`)
)

// FitsHeader reports whether text can be a header's value as it is.
func FitsHeader(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// checkPushHeaders never quotes a value, which may be a secret.
func checkPushHeaders(headers map[string]string) error {
	seen := map[string]bool{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch {
		case !headerName.MatchString(name):
			return Invalid("headers", "%s is not a header's name; use letters, digits and hyphens", Quote(name))
		case ownHeader.MatchString(name):
			return Invalid("headers", "%s is set by the server; leave it out", Quote(name))
		case seen[strings.ToLower(name)]:
			return Invalid("headers", "%s is there twice, in different letter case; send it once", Quote(name))
		case !FitsHeader(headers[name]):
			return Invalid("headers", "the value of %s has a line break, or a character that is not printable ASCII; remove or encode it", Quote(name))
		}
		seen[strings.ToLower(name)] = true
		size += len(name) + len(headers[name])
	}
	if len(headers) > maxPushHeaders || size > maxPushHeaderBytes {
		return TooLarge("headers", "%d headers of %d bytes are over the limit of %d and %d bytes; send fewer",
			len(headers), size, maxPushHeaders, maxPushHeaderBytes)
	}
	return nil
}

// PushOutcome is what came of one push. Its text is fit to store.
type PushOutcome struct {
	Status     int           // 0 if no reply came
	Connected  bool          // the request may have reached the endpoint
	RetryAfter time.Duration // 0 if the reply does not say
	Error      string        // "" after a 2xx
}

// Succeeded reports whether the endpoint took the message.
func (o *PushOutcome) Succeeded() bool { return o.Status/100 == 2 }

// PushStatus is how a push group's endpoint is doing. The values are the API's.
type PushStatus string

// The statuses.
const (
	PushOK        PushStatus = "ok"
	PushThrottled PushStatus = "throttled"
	PushFailing   PushStatus = "failing"
	PushGone      PushStatus = "gone"
)
