// Package simulation tests the consumers' logic as a whole, and has nothing but tests.
//
// A run puts several nodes of internal/mq/dispatch on a small model of the database, in one goroutine and on a made-up
// clock. Publishers, polls, streams, pushers, an operator and retention work on one group while replies and hints are lost or
// late, clocks step, nodes crash and the database fails over. Then the faults stop, and the group must drain. A ledger
// checks every commit and every answer against docs/guarantees.md.
//
// All that happens follows from the seed, so a failure can be had again, with its story:
//
//	go test ./internal/simulation -run TestSimulation -seed 1234 -v
//
// The contract tests hold the model and repo to the same behaviour.
package simulation
