package pgtest

import (
	"fmt"
	"sync"
	"testing"
)

// Template makes databases that start out alike, for less than it costs to set each one up.
type Template struct {
	once sync.Once
	name string
	err  error
}

// URL is the package's [URL] for a database that is as setUp leaves one. Only the first call runs setUp, which must
// close its connections. On Citus, where a database has to be made on each worker too, every call runs it.
func (tmpl *Template) URL(t testing.TB, setUp func(databaseURL string) error) string {
	t.Helper()
	mustStart(t)
	if sharedCluster != nil {
		databaseURL := URL(t)
		if err := setUp(databaseURL); err != nil {
			t.Fatalf("pgtest: set up a database: %v", err)
		}
		return databaseURL
	}
	tmpl.once.Do(func() {
		tmpl.name = fmt.Sprintf("template_%d", databases.Add(1))
		tmpl.err = execute(server.URL(), "CREATE DATABASE "+tmpl.name+" TEMPLATE template0")
		if tmpl.err == nil {
			tmpl.err = setUp(withDatabase(t, server.URL(), tmpl.name))
		}
	})
	if tmpl.err != nil {
		t.Fatalf("pgtest: make a template: %v", tmpl.err)
	}
	return copyOf(t, tmpl.name)
}
