package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const mebibyte = 1 << 20

// smallDisk mounts a disk that is all this test's own.
func smallDisk(t *testing.T, mebibytes int) string {
	t.Helper()
	dir := pgtest.Dir(t)
	if err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm,mode=0711", mebibytes), "tmpfs", dir).Run(); err != nil {
		pgtest.Missing(t, "a mount command that may make a tmpfs")
	}
	t.Cleanup(func() {
		if out, err := exec.Command("umount", "--lazy", dir).CombinedOutput(); err != nil {
			t.Errorf("umount: %v: %s", err, out)
		}
	})
	return dir
}

func freeSpace(t *testing.T, dir string) int {
	t.Helper()
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		t.Fatal(err)
	}
	return int(stat.Bavail) * int(stat.Bsize)
}

// fill takes all of the disk but the given bytes, and returns the file that did it.
func fill(t *testing.T, dir string, leave int) string {
	t.Helper()
	name := filepath.Join(dir, "ballast")
	if err := os.WriteFile(name, make([]byte, freeSpace(t, dir)-leave), 0o600); err != nil && !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return name
}

// sendNoise publishes a message that does not compress.
func sendNoise(s site, bytes int) *apitest.Reply {
	s.t.Helper()
	noise := make([]byte, bytes)
	_, _ = rand.Read(noise) // never fails
	return s.Post(s.path+"/raw", noise, apitest.Header("Content-Type", "application/octet-stream"))
}

func TestAFullDiskFailsReadinessUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	dir := smallDisk(t, 128)
	url := pgtest.Own(t, dir, map[string]string{"autovacuum": "off"})
	n, db := apitest.StartOn(t, url, apitest.InDefault), sqlConn(t, url)
	s, kept := newSiteOn(t, n.Client), newSiteOn(t, n.Client)
	kept.send(`{"body": "kept"}`).Want(201)
	sendNoise(s, 2*mebibyte).Want(201)

	// A healthy node writes nothing, however often it is probed.
	before := nextTransaction(t, db)
	for range 20 {
		n.Get("/readyz").Want(200)
	}
	if after := nextTransaction(t, db); after-before > 1 { // the node may not yet have greeted its peers
		t.Errorf("probes of /readyz made %d writes", after-before)
	}

	ballast := fill(t, dir, 0)
	sendNoise(s, mebibyte).Problem(503, "unavailable", "disk is full")
	n.Get("/readyz").Problem(503, "unavailable", "disk is full")
	awaitLogged(t, n, "No space left on device")
	awaitLogged(t, n, "pgsql_tmp") // the node's own probe has tried the disk, and failed too
	wantBlocked(t, n, "disk_full")

	// The way out that the manual gives.
	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	awaitReadiness(t, n, http.StatusOK)
	s.Delete(s.path + "?force=true").Want(204)
	apitest.Eventually(t, "the topic's rows to go", func() bool { return sqlValue[int](t, db, `SELECT count(*) FROM halfpast.log`) == 1 })
	sqlExec(t, db, `VACUUM FULL halfpast.log`)
	if size := sqlValue[int](t, db, `SELECT pg_total_relation_size('halfpast.log')`); size > mebibyte {
		t.Errorf("the log still takes %d bytes", size)
	}
	kept.send(`{"body": "new"}`).Want(201)
	kept.log().Has("messages.*.body", []string{"kept", "new"})
}

func TestThePrivatePostgreSQLRefusesPublishesBeforeItsDiskIsFull(t *testing.T) {
	t.Parallel()
	for own, other := range map[string]string{"default": "shop", "shop": "default"} {
		t.Run(own, func(t *testing.T) { guardsItsDisk(t, own, other) })
	}
}

func guardsItsDisk(t *testing.T, namespace, otherNamespace string) {
	t.Parallel()
	const reserve = 64 * mebibyte // a quarter of the disk
	dir := smallDisk(t, 256)
	n := apitest.StartOn(t, "", "--data-dir", dir)
	newNamespace(n.Client, "shop")
	c := inNamespace(n.Client, namespace)
	s, kept, other := newSiteOn(t, c), newSiteOn(t, c), newSiteOn(t, inNamespace(n.Client, otherNamespace))
	p := newProducer(t, c, nil)
	kept.send(`{"body": 1}`).Want(201)
	for range 20 {
		sendNoise(s, mebibyte).Want(201)
	}
	// With this row at the end of its files, PostgreSQL cannot shorten them, and can only reuse their pages.
	sendNoise(kept, 64<<10).Want(201)
	fill(t, dir, reserve-2*mebibyte)

	awaitReadiness(t, n, http.StatusServiceUnavailable)
	s.send(`{"body": 1}`).Problem(503, "unavailable", "nearly full")
	sendNoise(s, 1).Problem(503, "unavailable", "nearly full")
	p.prepare("tx", s.message(`"body": 1`)).Problem(503, "unavailable", "nearly full")
	wantBlocked(t, n, "disk_low")
	awaitLogged(t, n, "kept in reserve")

	kept.Post(kept.path+"/groups/g/ack", apitest.JSON{"receipts": []string{kept.receipt()}}).Want(200).Has("stale", []string{})
	s.Delete(s.path + "?force=true").Want(204)
	if namespace == "default" {
		awaitReadiness(t, n, http.StatusOK)
	}

	// The emptied pages take their own namespace's messages, and when they are used up, publishes are refused again.
	apitest.Eventually(t, "a publish to be taken", func() bool { return sendNoise(kept, mebibyte).Status == http.StatusCreated })
	sendNoise(other, mebibyte).Problem(503, "unavailable", "nearly full")
	apitest.Eventually(t, "a publish to be refused", func() bool { return sendNoise(kept, mebibyte).Status != http.StatusCreated })
	if strings.Contains(n.Logs(), "No space left") {
		t.Error("the disk filled")
	}
}
