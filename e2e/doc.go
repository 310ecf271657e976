// Package e2e tests the server as its users see it: the real binary, on a real
// PostgreSQL, through HTTP and SQL alone.
//
// Most tests share one node and keep apart by using names of their own. A test starts
// a node only if it needs flags, a restart or the logs.
package e2e
