// Package pgschema maps a namespace to its PostgreSQL schema. All SQL is written for the schema halfpast, and is
// rewritten for any other.
package pgschema

import (
	"regexp"

	"github.com/jackc/pgx/v5"
)

// Default is the schema of the namespace "default". It also holds what all namespaces share.
const Default = "halfpast"

// Of returns the schema of a namespace.
func Of(namespace string) string {
	if namespace == "default" {
		return Default
	}
	return Default + "_" + namespace
}

// mention matches the schema as the prefix of a name, and after the word SCHEMA.
var mention = regexp.MustCompile(`\bhalfpast(\.)|(SCHEMA )halfpast\b`)

// Rewrite returns SQL for another schema. A name that is written "halfpast".name, with the quotes, stays as it is: that
// is how SQL names a table that all namespaces share.
func Rewrite(sql, schema string) string {
	if schema == Default {
		return sql
	}
	return mention.ReplaceAllString(sql, "${2}"+pgx.Identifier{schema}.Sanitize()+"${1}")
}
