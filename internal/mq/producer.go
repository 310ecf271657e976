package mq

import (
	"fmt"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// ProducerSettings are a producer's settings as the user wrote them. Their JSON is a storage format.
type ProducerSettings struct {
	CheckURL      string `json:"check_url"`
	CheckAfter    string `json:"check_after"`
	CheckInterval string `json:"check_interval"`
	CheckTimeout  string `json:"check_timeout"`
	MaxChecks     int    `json:"max_checks"`
	OnExhausted   string `json:"on_exhausted"`
}

// Producer is a source of transactions.
type Producer struct {
	ID        int64
	Name      string
	Secret    string
	OldSecret OldSecret
	Settings  ProducerSettings
	CreatedAt time.Time

	// Set by parse.
	CheckAfter, CheckInterval, CheckTimeout time.Duration
	// Unreadable is set if the stored settings are corrupt. Its checks then wait until a PUT mends them.
	Unreadable error
}

// With returns the producer after a PUT. A producer with no id is being created.
func (p Producer) With(in api.ProducerSettings) (Producer, error) {
	s := &p.Settings
	def := ProducerSettings{CheckAfter: "60s", CheckInterval: "60s", CheckTimeout: "10s", MaxChecks: 15, OnExhausted: "park"}
	if p.ID == 0 || p.Unreadable != nil {
		*s = def
	}
	patch(&s.CheckURL, in.CheckURL, def.CheckURL)
	patch(&s.CheckAfter, in.CheckAfter, def.CheckAfter)
	patch(&s.CheckInterval, in.CheckInterval, def.CheckInterval)
	patch(&s.CheckTimeout, in.CheckTimeout, def.CheckTimeout)
	patch(&s.MaxChecks, in.MaxChecks, def.MaxChecks)
	patch(&s.OnExhausted, in.OnExhausted, def.OnExhausted)
	err := p.parse()
	return p, err
}

// WithNewSecret returns the producer after a rotation of its secret.
func (p Producer) WithNewSecret(in api.SecretRotation, now time.Time) (Producer, error) {
	old, err := Retire(p.Secret, in, now)
	p.Secret = NewSecret()
	p.OldSecret = old
	return p, err
}

// ReadSettings takes in the settings as they are stored. It never fails, so that one producer cannot fail a list.
func (p *Producer) ReadSettings(stored []byte) {
	err := Unmarshal(stored, &p.Settings)
	if err == nil {
		err = p.parse()
	}
	if err != nil {
		p.Unreadable = fmt.Errorf("read the settings of producer %q: %s", p.Name, err.Error())
	}
}

// parse validates the settings and fills in the durations.
func (p *Producer) parse() error {
	var in parser
	s := &p.Settings
	in.check(CheckText("check_url", s.CheckURL, 2<<10))
	in.check(CheckRange("max_checks", s.MaxChecks, 1, 1_000_000))
	in.check(checkOneOf("on_exhausted", s.OnExhausted, "park", "rollback"))
	p.CheckAfter = in.duration("check_after", s.CheckAfter, 0, 10*Year)
	p.CheckInterval = in.duration("check_interval", s.CheckInterval, time.Millisecond, 10*Year)
	p.CheckTimeout = in.duration("check_timeout", s.CheckTimeout, time.Millisecond, time.Minute)
	return in.err
}
