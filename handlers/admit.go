package handlers

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"go.yaml.in/yaml/v3"

	"github.com/halfpast/halfpast/handlers/internal/routes"
	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// adminTokenOnly is the x-access of what no API key may do.
const adminTokenOnly = "admin-token"

type route struct{ method, pattern string }

// operation is what openapi.yaml says of a route. Taking access and parameters from there means that the document
// and the server cannot disagree, and that a route with no x-access does not start.
type operation struct {
	ID          string      `yaml:"operationId"`
	Access      string      `yaml:"x-access"`
	Audited     *bool       `yaml:"x-audited"`
	Parameters  []parameter `yaml:"parameters"`
	RequestBody *struct{}   `yaml:"requestBody"`

	actions []api.Action
	query   []string
}

type parameter struct {
	Ref  string `yaml:"$ref"`
	Name string `yaml:"name"`
	In   string `yaml:"in"`
}

func readOperations(document []byte) (map[route]*operation, error) {
	var spec struct {
		Paths      map[string]struct{ Get, Put, Post, Patch, Delete *operation }
		Components struct{ Parameters map[string]parameter }
	}
	if err := yaml.Unmarshal(document, &spec); err != nil {
		return nil, err
	}
	operations := map[route]*operation{}
	for pattern, item := range spec.Paths {
		for method, op := range map[string]*operation{
			http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPost: item.Post, http.MethodPatch: item.Patch, http.MethodDelete: item.Delete,
		} {
			if op == nil {
				continue
			}
			for _, p := range op.Parameters {
				if p.Ref != "" {
					p = spec.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
				}
				if p.In == "query" {
					op.query = append(op.query, p.Name)
				}
			}
			for word := range strings.FieldsSeq(op.Access) {
				if action := api.Action(word); action.Valid() {
					op.actions = append(op.actions, action)
				}
			}
			if op.actions == nil && op.Access != "public" && op.Access != "any" && op.Access != adminTokenOnly {
				return nil, fmt.Errorf("operation %s has no valid x-access", op.ID)
			}
			operations[route{method, pattern}] = op
		}
	}
	return operations, nil
}

// admit lets a request through to its handler if its caller may make it and its path and query are sound.
func (s *server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x, matched := exchangeOf(w), chi.RouteContext(r.Context())
		x.operation = s.operations[route{r.Method, matched.RoutePatterns[0]}]
		query, queryErr := parseQuery(r, x.operation)
		err := s.authenticate(x, r, query)
		if err == nil {
			err = authorize(x, r, matched)
		}
		if err == nil {
			err = queryErr
		}
		if err == nil && x.operation.RequestBody == nil && r.Method != http.MethodGet && r.ContentLength != 0 {
			err = s.decode(w, r, &struct{}{}) // a field sent here would otherwise be ignored
		}
		if err != nil {
			s.failOrRetryStream(w, err)
			return
		}
		tidyTrace(r.Header)
		next.ServeHTTP(w, r)
	})
}

func parseQuery(r *http.Request, op *operation) (url.Values, error) {
	if r.URL.RawQuery == "" || op.Access == "public" { // a probe may add what it likes
		return nil, nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, mq.Errorf(api.ProblemCodeInvalid, "the query string is malformed (%v); percent-encode each value, as curl -G --data-urlencode does", err)
	}
	for name, values := range query {
		switch {
		case slices.Contains(op.query, name):
			if repeatable := name == "property" || name == "key" && op.ID == "publishRaw"; len(values) > 1 && !repeatable {
				return query, mq.Invalid(name, "is sent %d times; send it once", len(values))
			}
		case len(op.query) == 0:
			return query, unknownField(name, "this call takes no query parameters; remove it, or send it in the JSON body")
		default:
			return query, unknownField(name, "is not a query parameter of this call; use "+strings.Join(op.query, ", "))
		}
	}
	return query, nil
}

func unknownField(name, help string) error {
	return mq.FieldErrorf(api.ProblemCodeUnknownField, mq.CleanText(name, mq.MaxNameBytes), "%s", help)
}

func (s *server) authenticate(x *exchange, r *http.Request, query url.Values) (err error) {
	if x.operation.Access == "public" {
		return nil
	}
	ticket := query.Get("ticket")
	hasTicket := ticket != "" && slices.Contains(x.operation.query, "ticket")
	if err := s.openNamespace(x, r, hasTicket); err != nil {
		return err
	}
	if hasTicket {
		x.caller, err = x.ns.Keys.Redeem(r.Context(), ticket)
	} else {
		x.caller, err = x.ns.Keys.Authenticate(r.Context(), r.Header.Get("Authorization"))
	}
	return err
}

// authorize checks the names in the path, and the caller's grants on its group if it has one, or else on the first.
func authorize(x *exchange, r *http.Request, matched *chi.Context) error {
	var kind access.Kind
	var name, group string
	for i, key := range matched.URLParams.Keys {
		value := pathValue(r, i)
		if key == "id" || key == "api_key" {
			continue
		}
		if key == "namespace" {
			return cmp.Or(x.caller.RequireAdminToken(), mq.CheckNamespace(value))
		}
		if err := mq.CheckName(key, value); err != nil {
			return err
		}
		if i == 0 {
			kind, name = access.Kind(key), value
		}
		if key == "group" {
			group = value
		}
	}
	switch actions := x.operation.actions; {
	case x.operation.Access == adminTokenOnly:
		return x.caller.RequireAdminToken()
	case actions == nil:
		return nil
	case group != "":
		return x.caller.RequireOnGroup(name, group, actions...)
	case x.operation.ID == "listGroups" && len(x.caller.ReadableGroupsOf(name)) > 0: // it lists only those
		return nil
	case name != "":
		return x.caller.Require(kind, name, actions...)
	default:
		if err := x.caller.Require(access.Topic, access.Everything, actions...); err != nil {
			return err
		}
		return x.caller.Require(access.Producer, access.Everything, actions...)
	}
}

// badParameter answers for a parameter that the generated router could not bind.
func (s *server) badParameter(w http.ResponseWriter, _ *http.Request, err error) {
	if e, ok := errors.AsType[*routes.InvalidParamFormatError](err); ok {
		want := "a whole number"
		switch e.ParamName {
		case "force", "newest_first":
			want = "true or false"
		case "key", "id", "api_key", "Idempotency-Key", "Last-Event-ID":
			want = "a value"
		}
		err = mq.Invalid(e.ParamName, "cannot be read; send %s", want)
	} else if e, ok := errors.AsType[*routes.RequiredParamError](err); ok {
		err = mq.Invalid(e.ParamName, "is missing; add ?%s=", e.ParamName)
	} else if e, ok := errors.AsType[*routes.TooManyValuesForParamError](err); ok {
		err = mq.Invalid(e.ParamName, "is sent %d times; send it once", e.Count)
	} else {
		err = mq.Errorf(api.ProblemCodeInvalid, "%v", err)
	}
	s.fail(w, err)
}
