package apitest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/halfpast/halfpast"
)

const (
	problemType = "application/problem+json"
	streamType  = "text/event-stream"
)

type contract struct {
	spec     *openapi3.T
	router   routers.Router
	compiled openapi3.JSONSchema2020Cache
}

var loadOnce = sync.OnceValues(func() (*contract, error) {
	spec, err := openapi3.NewLoader().LoadFromData(halfpast.OpenAPI)
	if err != nil {
		return nil, err
	}
	spec.Servers = nil // match on any address
	for _, ref := range spec.Components.Schemas {
		// A field that the contract does not declare is a fault even where the schema would let it by.
		if s := ref.Value; len(s.Properties) > 0 && s.AdditionalProperties == (openapi3.AdditionalProperties{}) {
			s.WithoutAdditionalProperties()
		}
		// A schema with no type admits null in OpenAPI 3.1, but not in this validator.
		if body := ref.Value.Properties["body"]; body != nil {
			body.Value.Type = &openapi3.Types{"object", "array", "string", "number", "boolean", "null"}
		}
	}
	// Likewise a code that it does not list.
	spec.Components.Schemas["Problem"].Value.Properties["code"].Value = spec.Components.Schemas["ProblemCode"].Value
	router, err := gorillamux.NewRouter(spec)
	return &contract{spec: spec, router: router}, err
})

func loadContract(t testing.TB) *contract {
	t.Helper()
	c, err := loadOnce()
	if err != nil {
		t.Fatalf("apitest: load openapi.yaml: %v", err)
	}
	return c
}

// Spec is the parsed openapi.yaml, for tests that walk its operations. Do not change it.
func Spec(t testing.TB) *openapi3.T {
	t.Helper()
	return loadContract(t).spec
}

// Validate wraps next, or a new transport if that is nil, so that a reply which is a
// 500 or departs from openapi.yaml fails the test. The caller still gets the reply.
func Validate(t testing.TB, next http.RoundTripper) http.RoundTripper {
	t.Helper()
	if next == nil {
		next = &http.Transport{MaxIdleConnsPerHost: 64}
	}
	v := &validator{t: t, contract: loadContract(t), next: next}
	t.Cleanup(v.CloseIdleConnections)
	return v
}

type validator struct {
	t        testing.TB
	contract *contract
	next     http.RoundTripper
}

func (v *validator) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := v.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	var body []byte
	if mediaType(resp.Header) != streamType {
		body, err = io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if err != nil {
			return nil, err
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
	}
	if err := v.contract.check(req, resp, body); err != nil {
		v.t.Errorf("%s %s answered %d, against the contract: %s\n%s",
			req.Method, req.URL.Path, resp.StatusCode, clip(err.Error()), clip(string(body)))
	}
	return resp, nil
}

func (v *validator) CloseIdleConnections() {
	(&http.Client{Transport: v.next}).CloseIdleConnections()
}

// namespaceBase begins a path that means, in a namespace, what the rest of it means in the contract.
var namespaceBase = regexp.MustCompile(`^/ns/[^/]+`)

func (c *contract) check(req *http.Request, resp *http.Response, body []byte) error {
	status, media := resp.StatusCode, mediaType(resp.Header)
	req = req.Clone(req.Context())
	req.URL.Path = namespaceBase.ReplaceAllString(req.URL.Path, "")
	req.URL.RawPath = namespaceBase.ReplaceAllString(req.URL.RawPath, "")
	route, _, unknown := c.router.FindRoute(req)
	switch {
	case status == http.StatusInternalServerError:
		return fmt.Errorf("no request may cause a %d", status)
	case req.Method == http.MethodHead, req.Method == http.MethodOptions && status < http.StatusBadRequest:
		return nil
	case unknown != nil && !strings.HasPrefix(req.URL.Path, "/v1/") && media != problemType:
		return nil // the console and the docs
	case unknown != nil && status < http.StatusBadRequest:
		return unknown
	case status >= http.StatusBadRequest:
		return c.checkProblem(status, media, body)
	}

	// The default response is for errors alone.
	declared := route.Operation.Responses.Status(status)
	if declared == nil {
		return fmt.Errorf("%s has no status %d", route.Operation.OperationID, status)
	}
	if len(declared.Value.Content) == 0 && len(body) == 0 {
		return nil
	}
	content := declared.Value.Content[media]
	if content == nil {
		return fmt.Errorf("%s has no content type %q", route.Operation.OperationID, media)
	}
	if media != "application/json" || content.Schema == nil {
		return nil
	}
	return c.checkJSON(content.Schema, body)
}

func (c *contract) checkProblem(status int, media string, body []byte) error {
	if media != problemType {
		return fmt.Errorf("an error must be %s, not %q", problemType, media)
	}
	var problem struct{ Status int }
	if err := json.Unmarshal(body, &problem); err == nil && problem.Status != status {
		return fmt.Errorf("the problem says status %d", problem.Status)
	}
	return c.checkJSON(c.spec.Components.Schemas["Problem"], body)
}

func (c *contract) checkJSON(schema *openapi3.SchemaRef, data []byte) error {
	value, err := parseJSON(data)
	if err != nil {
		return err
	}
	return schema.Value.VisitJSON(value, openapi3.VisitAsResponse(),
		openapi3.EnableJSONSchema2020(), openapi3.WithJSONSchema2020Cache(&c.compiled))
}

func mediaType(header http.Header) string {
	media, _, _ := mime.ParseMediaType(header.Get("Content-Type")) // "" matches no declared type
	return media
}

// clip keeps a large body from drowning a failure's message.
func clip(text string) string {
	const limit = 2000
	if len(text) > limit {
		return fmt.Sprintf("%s... (%d bytes)", text[:limit], len(text))
	}
	return text
}
