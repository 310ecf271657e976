package apitest

import (
	"maps"
	"slices"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/halfpast/halfpast"
)

// The tests close every schema for themselves, so nothing else would notice a reply schema that breaks generated clients.
func TestAGeneratedClientCanTakeALaterReleasesReplies(t *testing.T) {
	t.Parallel()
	spec, err := openapi3.NewLoader().LoadFromData(halfpast.OpenAPI)
	if err != nil {
		t.Fatal(err)
	}
	if spec.Components.Schemas["Problem"].Value.Properties["code"].Value.Enum != nil {
		t.Error("a problem's code is a closed list")
	}
	wantOpen(t, "a check", spec.Components.Schemas["CheckRequest"])
	for path, item := range spec.Paths.Map() {
		for _, op := range item.Operations() {
			for _, response := range op.Responses.Map() {
				for _, content := range response.Value.Content {
					wantOpen(t, path, content.Schema)
				}
			}
		}
	}
}

func wantOpen(t *testing.T, place string, ref *openapi3.SchemaRef) {
	t.Helper()
	if ref == nil {
		return
	}
	s := ref.Value
	if more := s.AdditionalProperties.Has; more != nil && !*more {
		t.Errorf("%s: %s takes no new field", place, ref.Ref)
	}
	if types := s.Type.Slice(); len(types) > 1 && !slices.Contains(types, "null") {
		t.Errorf("%s: ogen stops at the list of types %v; write a oneOf", place, types)
	}
	for _, inner := range append(slices.Collect(maps.Values(s.Properties)), s.Items, s.AdditionalProperties.Schema) {
		wantOpen(t, place, inner)
	}
}
