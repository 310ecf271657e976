// Package citus tests what only a Citus cluster has: placement, moves, and the death of one server among several. It
// also measures speed there. All of it is skipped unless HALFPAST_TEST_CITUS_BIN names the directory of a PostgreSQL
// that has the extension, as `make test-citus` has it do.
package citus
