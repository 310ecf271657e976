package pgschema

import "testing"

func TestRewrite(t *testing.T) {
	const sql = `GRANT USAGE ON SCHEMA halfpast TO x; SELECT halfpast.f('halfpast: no') FROM halfpast.a, "halfpast".b, my_halfpast.c`
	const want = `GRANT USAGE ON SCHEMA "halfpast_a-1" TO x; SELECT "halfpast_a-1".f('halfpast: no') FROM "halfpast_a-1".a, "halfpast".b, my_halfpast.c`
	if got := Rewrite(sql, Of("a-1")); got != want {
		t.Errorf("got %s", got)
	}
	if got := Rewrite(sql, Of("default")); got != sql {
		t.Errorf("for the default namespace: got %s", got)
	}
}
