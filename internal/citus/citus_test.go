package citus

import (
	"errors"
	"strings"
	"testing"
)

func TestOnlyTheCoordinatorOfATestedVersionIsSupported(t *testing.T) {
	t.Parallel()
	if err := supported("13.2-1", coordinatorGroup); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		version string
		group   int
		phrase  string
	}{{"13.1-1", 0, "version 13.1"}, {"13.20-1", 0, "version 13.20"}, {"14.0-1", 0, "only with 13.2"}, {"13.2-1", 2, "leads to a worker"}} {
		if err := supported(c.version, c.group); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestRewriteNamesTheShards(t *testing.T) {
	t.Parallel()
	shards := Shards{"log": 7, "log_stretches": 8, "floors": 9}
	inlined := shards.Rewrite(bounds)
	for sql, want := range map[string]string{
		`FROM halfpast.log l, halfpast.log_stretches`:        `FROM halfpast.log_7 l, halfpast.log_stretches_8`,
		`INSERT INTO halfpast.floors AS f (queue)`:           `INSERT INTO halfpast.floors_9 AS f (queue)`,
		`'halfpast.log'::regclass, "halfpast".log`:           `'halfpast.log_7'::regclass, "halfpast".log`,
		`SELECT halfpast.expect(halfpast.offset_at(a, b))`:   `SELECT halfpast.expect(halfpast.offset_at_7(a, b))`,
		`FROM halfpast.bounds WHERE`:                         `FROM ` + inlined + ` bounds WHERE`,
		`FROM halfpast.bounds b, halfpast.bounds AS c WHERE`: `FROM ` + inlined + ` b, ` + inlined + ` AS c WHERE`,
	} {
		if got := shards.Rewrite(sql); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", sql, got, want)
		}
		if got := Shards(nil).Rewrite(sql); got != sql {
			t.Errorf("with no shards, %s became %s", sql, got)
		}
	}
}
