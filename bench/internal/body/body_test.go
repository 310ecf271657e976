package body

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestEveryBodyIsJSONOfItsSizeAndCarriesItsID(t *testing.T) {
	t.Parallel()
	for _, kind := range Kinds {
		pool := New(kind)
		var b []byte
		for i := range poolSize {
			id := NoID - i*999_983
			b = pool.Stamp(b, id)
			if len(b) != pool.Size || !json.Valid(b) || ID(b) != id || Index(b) != 0 || bytes.Count(b, []byte("#")) != 1 {
				t.Fatalf("%s, id %d: %s", kind, id, b)
			}
		}
	}
}

func TestADamagedBodyHasNoID(t *testing.T) {
	t.Parallel()
	for _, text := range []string{``, `{"id":"0000000001"}`, `{"id":"#00001`, `{"id":"#00000x0001"}`} {
		if id := ID([]byte(text)); id != -1 {
			t.Errorf("%s has the id %d", text, id)
		}
	}
}
