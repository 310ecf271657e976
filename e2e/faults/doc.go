// Package faults tests Halfpast with several nodes, and while nodes, the database and
// the links between them fail.
//
// TestFaults runs mixed traffic through three nodes while it injects each kind of fault
// once, then heals, drains, and gives the record of every operation to package history.
// TestSoak repeats that in rounds for as long as it is told to:
//
//	go test ./e2e/faults -run TestSoak -v -timeout 30m -soak 21m [-seed N]
//
// The seed fixes the faults, their targets and their lengths, but not the timing of
// the processes. The other tests each stage one failure.
//
// HALFPAST_TEST_PG14_BIN and HALFPAST_TEST_PG18_BIN name directories with the binaries
// of the oldest and the newest PostgreSQL that Halfpast supports.
package faults
