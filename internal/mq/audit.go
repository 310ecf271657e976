package mq

import (
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"time"
)

// AuditMemory is how long an audit event is kept.
const AuditMemory = 90 * 24 * time.Hour

// AuditEvent is one call that changed something. A name that the call did not have is empty.
type AuditEvent struct {
	ID                     int64
	At                     time.Time
	Actor, ActorID         string
	Action                 string
	Topic, Group, Producer string
	Detail                 Detail
}

// Detail is what else a call named, and what it changed. It is stored as JSON, and shown as it is stored.
type Detail = map[string]any

// shownSettings are the settings whose values the trail may hold. Of any other it says only that it changed, so a new
// setting is a secret until it is listed here.
var shownSettings = []string{
	"queues", "priority_levels", "retention", "keep_unconsumed",
	"mode", "start", "tags", "filter", "lease", "max_attempts", "backoff", "on_exhausted", "consumer_expiry",
	"max_in_flight", "rate", "push.timeout", "push.format",
	"check_after", "check_interval", "check_timeout", "max_checks",
	"cron", "timezone", "paused",
	"publish_rate", "waiting", "stored_bytes", "topics",
}

// urlSettings are shown without their credentials and query.
var urlSettings = []string{"check_url", "push.url"}

// bookkeeping is stored among the settings, but is not one.
var bookkeeping = []string{"push.generation", "push.old_secret"}

const hidden = "(hidden)"

// SettingsChange describes a PUT by the JSON of the settings before and after it. It returns nil if they are the same.
func SettingsChange(created bool, before, after any) (Detail, error) {
	was, err := flatSettings(before)
	if err != nil {
		return nil, err
	}
	now, err := flatSettings(after)
	if err != nil {
		return nil, err
	}
	if created {
		return Detail{"created": true, "settings": shown(now)}, nil
	}
	for name := range was {
		if _, kept := now[name]; !kept {
			now[name] = nil
		}
	}
	old := Detail{}
	for name, value := range now {
		if reflect.DeepEqual(value, was[name]) {
			delete(now, name)
		} else {
			old[name] = was[name]
		}
	}
	if len(now) == 0 {
		return nil, nil
	}
	return Detail{"settings": shown(now), "was": shown(old)}, nil
}

// flatSettings returns settings by their names. The fields of one that is an object get names such as "push.url".
func flatSettings(settings any) (Detail, error) {
	text, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	var nested Detail
	if err := json.Unmarshal(text, &nested); err != nil {
		return nil, err
	}
	flat := Detail{}
	for name, value := range nested {
		fields, isObject := value.(Detail)
		if !isObject {
			flat[name] = value
		}
		for field, value := range fields {
			flat[name+"."+field] = value
		}
	}
	for _, name := range bookkeeping {
		delete(flat, name)
	}
	return flat, nil
}

// shown takes the secrets out of settings.
func shown(settings Detail) Detail {
	for name, value := range settings {
		text, isText := value.(string)
		switch {
		case value == nil || slices.Contains(shownSettings, name):
		case isText && slices.Contains(urlSettings, name):
			settings[name] = auditedURL(text)
		default:
			settings[name] = hidden
		}
	}
	return settings
}

func auditedURL(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return hidden
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Settings returns a topic's settings under the API's names.
func (t Topic) Settings() Detail {
	count := "queues"
	if t.Priority {
		count = "priority_levels"
	}
	return Detail{count: t.Queues, "retention": t.Retention, "keep_unconsumed": t.KeepUnconsumed}
}

// Settings returns a schedule's settings under the API's names.
func (s *Schedule) Settings() Detail {
	return Detail{"cron": s.Cron, "timezone": s.Timezone, "message": s.Message, "paused": s.Paused}
}
