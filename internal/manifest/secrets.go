package manifest

import (
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/webhook"
)

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// HideSecrets replaces all that only an admin may see. A file that is applied like this leaves those as they are.
func (f *File) HideSecrets() {
	for _, topic := range f.Topics {
		for _, group := range topic.Groups {
			if group.Push == nil {
				continue
			}
			group.Push.URL = hideURL(group.Push.URL)
			for name := range group.Push.Headers {
				group.Push.Headers[name] = mq.Hidden
			}
		}
	}
	for _, producer := range f.Producers {
		if producer.CheckURL != nil {
			*producer.CheckURL = hideURL(*producer.CheckURL)
		}
	}
}

// hideURL puts one mark for a URL's credentials, query and fragment, if it has any.
func hideURL(full string) string {
	u, err := url.Parse(full)
	if err == nil && u.User == nil && u.RawQuery == "" && u.Fragment == "" && !variable.MatchString(full) {
		return full
	}
	return mq.BareURL(full) + "?" + mq.Hidden
}

// reveal returns what a value that may be secret stands for: the server's value if it is that one hidden, or else
// itself with its variables filled in.
func reveal(field, written, stored, storedHidden string) (string, error) {
	if written == storedHidden {
		return stored, nil
	}
	if strings.Contains(written, mq.Hidden) {
		return "", mq.Invalid(field, "is hidden, and the server has no such value to keep; write it, or ${NAME} to take it from a variable")
	}
	var err error
	filled := variable.ReplaceAllStringFunc(written, func(reference string) string {
		name := variable.FindStringSubmatch(reference)[1]
		value := strings.TrimSpace(os.Getenv(name)) // A secret that was read from a file ends in a newline.
		if value == "" {
			err = mq.Invalid(field, "the variable %s is not set", name)
		}
		return value
	})
	return filled, err
}

func revealURL(field, written, stored string) (string, error) {
	full, err := reveal(field, written, stored, hideURL(stored))
	if err != nil {
		return "", err
	}
	if err := webhook.ValidateURL(full); err != nil {
		return "", mq.Invalid(field, "%v", err)
	}
	return full, nil
}

// revealed returns the push with its secrets. stored is the server's, or nil.
func (p Push) revealed(stored *Push) (*Push, error) {
	was := mq.Deref(stored)
	full, err := revealURL("push.url", p.URL, was.URL)
	if err != nil {
		return nil, err
	}
	p.URL = full
	p.Headers = maps.Clone(p.Headers)
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		value, has := was.Headers[name]
		hidden := ""
		if has {
			hidden = mq.Hidden
		}
		p.Headers[name], err = reveal("push.headers."+name, p.Headers[name], value, hidden)
		if err != nil {
			return nil, err
		}
	}
	return &p, nil
}
