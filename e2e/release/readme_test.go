//go:build unix

package release_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

const defaultURL = "http://127.0.0.1:1230"

// curlCommand runs to the end of its line, or further inside single quotes or after a backslash.
var curlCommand = regexp.MustCompile(`(?m)^curl (?:'[^']*'|\\\n|[^'\n])*`)

// readmeReplies has, for each curl command of the README in turn, its path, its status, and parts of its reply.
var readmeReplies = []struct {
	path, status string
	parts        []string
}{
	{"/groups/billing", "201", []string{`"name":"billing"`, `"mode":"cluster"`}},
	{"/orders/messages", "201", []string{`"queue":0,"offset":0`}},
	{"/receive", "200", []string{`"body":{"order": "A-1001", "total": 120}`, `"attempt":1`, `"offsets":[{`, `"next_offset":1`}},
	{"/billing/commit", "200", []string{`"stale":[]`}},
	{"/producers/shop", "201", []string{`"secret":"whsec_`}},
	{"/transactions", "201", []string{`"id":"place-A-1002-1"`, `"state":"prepared"`}},
	{"/place-A-1002-1/commit", "200", []string{`"state":"committed"`, `"timer":"unpaid-A-1002"`, `"deliver_at":`}},
	{"/transactions", "201", []string{`"id":"pay-A-1002-1"`, `"state":"prepared"`}},
	{"/pay-A-1002-1/commit", "200", []string{`"state":"committed"`, `"cancelled":true`}},
	{"/lookup", "200", []string{`"tag":"created"`, `"tag":"paid"`, `"transaction_id":"pay-A-1002-1"`, `"status":"waiting"`}},
}

func TestTheREADMEWorksAsWritten(t *testing.T) {
	t.Parallel()
	followREADME(t, apitest.Start(t).Client)
}

// followREADME gives the README's curl commands to a shell, changing only the port.
func followREADME(t *testing.T, server *apitest.Client) {
	t.Helper()
	need(t, "curl")
	commands := curlCommand.FindAllString(read(t, root, "README.md"), -1)
	if len(commands) != len(readmeReplies) {
		t.Fatalf("the README has %d curl commands, and readmeReplies has %d", len(commands), len(readmeReplies))
	}
	// curl's own settings file makes it print the status after the reply.
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".curlrc"), []byte("write-out = \"%{http_code}\"\nnoproxy = \"*\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for i, want := range readmeReplies {
		if !strings.Contains(commands[i], defaultURL) || !strings.Contains(commands[i], want.path) {
			t.Fatalf("command %d is not for %s on %s:\n%s", i+1, want.path, defaultURL, commands[i])
		}
		out := run(t, home, []string{"CURL_HOME=" + home}, "sh", "-c", strings.ReplaceAll(commands[i], defaultURL, server.URL))
		reply, ok := strings.CutSuffix(out, want.status)
		if !ok || !json.Valid([]byte(reply)) {
			t.Fatalf("%s\nwant JSON and status %s, got\n%s", commands[i], want.status, out)
		}
		for _, part := range want.parts {
			if !strings.Contains(squeeze(reply), squeeze(part)) {
				t.Errorf("%s\nthe reply lacks %s:\n%s", commands[i], part, reply)
			}
		}
	}

	// What the text between the commands promises.
	server.Get("/v1/topics/orders/groups/billing").Has("lag", 2)
	server.Get("/v1/topics/timeouts").Has("timers", 0).Has("appended", 0)
	reminders := server.Get("/v1/topics/reminders/timers")
	if delay := reminders.Time("timers.0.deliver_at").Sub(reminders.Time("timers.0.published_at")); delay.Round(time.Second) != 48*time.Hour {
		t.Errorf("the reminder comes after %v, want 48h", delay)
	}
	for _, page := range []string{"/", "/docs"} {
		if body := run(t, home, []string{"CURL_HOME=" + home}, "curl", server.URL+page); !strings.Contains(body, "<script") || !strings.HasSuffix(body, "200") {
			t.Errorf("%s is not a page:\n%s", page, body)
		}
	}
}

func squeeze(text string) string { return strings.ReplaceAll(text, " ", "") }
