package citus

import (
	"regexp"
	"slices"
	"strconv"
)

// Shards has the id of each table's shard. The shard of log is the table log_ID on its worker, and a move keeps the id.
type Shards map[string]int64

// Functions are the SQL functions that nodes call and that name tables. Each has a twin that names the shards.
var Functions = []string{"append_rows", "offset_at"}

// ID returns the shard that stands for all of them, in locks and in the names of the functions' twins.
func (s Shards) ID() int64 { return s["log"] }

// mention matches a name in the schema halfpast, and the alias after it if there is one. Keywords are in capitals.
var mention = regexp.MustCompile(`\bhalfpast\.([a-z_0-9]+)((?: AS)? [a-z]\w*)?`)

// bounds is the query of the view halfpast.bounds. A view on shards would be dropped with them after a move.
const bounds = `(
	SELECT f.topic_id, f.queue, f.floor,
	       coalesce(l.first_offset + l.count, f.floor) AS head, coalesce(l.stored_at, f.stored_at) AS last_stored_at
	FROM halfpast.floors f LEFT JOIN LATERAL (
	    SELECT first_offset, count, stored_at FROM halfpast.log
	    WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= f.floor
	    ORDER BY first_offset DESC LIMIT 1) l ON true)`

// Rewrite returns SQL that names the shards in place of the tables. It is still written for the schema halfpast.
func (s Shards) Rewrite(sql string) string {
	if s == nil {
		return sql
	}
	return mention.ReplaceAllStringFunc(sql, func(text string) string {
		parts := mention.FindStringSubmatch(text)
		name, alias := parts[1], parts[2]
		id, isTable := s[name]
		switch {
		case isTable:
			return suffixed(name, id) + alias
		case slices.Contains(Functions, name):
			return suffixed(name, s.ID()) + alias
		case name == "bounds" && alias == "":
			return s.Rewrite(bounds) + " bounds"
		case name == "bounds":
			return s.Rewrite(bounds) + alias
		}
		return text
	})
}

func suffixed(name string, id int64) string {
	return "halfpast." + name + "_" + strconv.FormatInt(id, 10)
}
