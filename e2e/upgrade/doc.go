// Package upgrade tests that today's Halfpast takes over from the first release.
//
// The fixture, testdata/first-release.json.gz, holds the rows that the release's own binary wrote, what it answered
// about them, and the receipts, cursors, keys and tickets that it gave out. Tests that open it need no git history.
// `make fixture` writes it again, which is needed only to add to it: if a test of it fails, fix the server.
//
// Leases, retention, tickets and the memory of decisions all run out, and the fixture must not. Since nodes take their
// time from the database, a test sets its own database's clock back to when the fixture was made. No stored byte or
// token is adjusted. Another test opens it by the real clock, and expects all of those to have run out.
//
// The rolling upgrade runs the release itself, which it builds from git's history.
package upgrade
