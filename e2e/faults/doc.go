// Package faults tests Halfpast with several nodes, and while nodes, the database and
// the links between them fail.
//
// TestFaults runs every workload through three nodes, one of them behind PgBouncer, while
// it injects each kind of fault once. Then it heals, drains, and gives each workload's
// record of its operations to package history. TestSoak repeats that in rounds, on two
// such systems at once, for as many faults as it is told to:
//
//	go test ./e2e/faults -run TestSoak -v -timeout 0 -faults 1000 [-systems N] [-seed N]
//
// The seed fixes the order of the faults and their lengths, but not the timing of the
// processes. So a history with an anomaly is saved to a file, which TestSavedHistory
// checks again. The other tests each stage one failure.
//
// TestFaultsOnCitus does the same with moves and the deaths of Citus's servers, under `make test-citus`.
//
// To add a workload, copy a workload_*_test.go file and list it in workloads. It describes
// its topic, starts its clients, and names the events that every round must see. Its
// checks go in package history, each with a history that breaks it. To add a fault, put it
// in a lane.
//
// HALFPAST_TEST_PG14_BIN and HALFPAST_TEST_PG18_BIN name directories with the binaries
// of the oldest and the newest PostgreSQL that Halfpast supports.
package faults
