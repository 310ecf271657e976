package migrations

import (
	"crypto/rand"
	"io/fs"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestPublishKeepsItsGrantsAndWhatWasBoundToIt(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	released, err := fs.ReadFile(files, "0001_init.up.sql")
	if err != nil {
		t.Fatal(err)
	}
	wantVersion(t, db, string(released))
	roles := strings.NewReplacer("SHOP", `"Shop `+rand.Text()+`"`, "OTHER", `"Other `+rand.Text()+`"`)
	ask := func(sql string) string { return query(t, db, roles.Replace(sql)) }
	ask(`CREATE ROLE SHOP; CREATE ROLE OTHER;
		GRANT EXECUTE ON FUNCTION halfpast.publish TO SHOP WITH GRANT OPTION;
		ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO OTHER;
		CREATE FUNCTION public.bound() RETURNS uuid RETURN halfpast.publish('orders', 1, 'tag');
		GRANT EXECUTE ON FUNCTION public.bound TO SHOP, OTHER`)
	const grants = `SELECT proacl::text || proowner FROM pg_proc WHERE oid = 'halfpast.publish'::regproc`
	before := ask(grants)

	if _, err := up(t.Context(), db, files); err != nil {
		t.Fatal(err)
	}
	if after := ask(grants); after != before {
		t.Errorf("the grants were %s, and are %s", before, after)
	}
	published := ask(`SET ROLE SHOP; SELECT public.bound(), halfpast.publish('orders', 2, ttl => '1.5 ms');
		SET ROLE OTHER; DO $$ BEGIN PERFORM public.bound(); EXCEPTION WHEN insufficient_privilege THEN NULL; END $$;
		RESET ROLE; SELECT string_agg(fields::text, ' ' ORDER BY seq) FROM halfpast.outbox`)
	if want := `{"tag": "tag"} {"ttl": "2ms"}`; published != want {
		t.Errorf("the outbox has %s, want %s", published, want)
	}
}
