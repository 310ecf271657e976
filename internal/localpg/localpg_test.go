//go:build linux

package localpg

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const ownerDirVariable = "LOCALPG_TEST_OWNER_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(ownerDirVariable); dir != "" {
		if err := runOwner(dir); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// runOwner stands for a server: on Ctrl-C it writes once more, then stops PostgreSQL.
func runOwner(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s, err := Start(ctx, Options{Dir: dir})
	if err != nil {
		return err
	}
	fmt.Println(s.URL())
	<-ctx.Done()
	if _, err := query(s.URL(), "SELECT pg_sleep(0.2); CREATE TABLE drained ()"); err != nil {
		return err
	}
	return s.Stop()
}

// startOwner runs runOwner in a process group of its own, as a shell would.
func startOwner(t *testing.T, dir string, as *account) (*exec.Cmd, string) {
	t.Helper()
	// The test binary may be in a directory that is closed to the account.
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), ownerDirVariable+"="+dir, "PGDATA=/nowhere", "PGPORT=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if as != nil {
		cmd.SysProcAttr.Credential = as.credential()
	}
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(out).ReadString('\n')
	if !strings.HasPrefix(line, "postgres://") {
		t.Fatalf("the owner said %q", line)
	}
	return cmd, strings.TrimSpace(line)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func start(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { _ = s.Stop() })
	return s
}

// query returns the first value of the last result.
func query(address, sql string) (string, error) {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, address)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func wantValue(t *testing.T, address, sql, want string) {
	t.Helper()
	if got, err := query(address, sql); err != nil || got != want {
		t.Fatalf("%s: got %q, %v, want %q", sql, got, err, want)
	}
}

func postgresPID(t *testing.T, dir string) int {
	t.Helper()
	pid, err := strconv.Atoi((&cluster{home: filepath.Join(dir, homeName)}).readPIDFile()[linePID])
	must(t, err)
	return pid
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
	}
	t.Fatalf("process %d is still running", pid)
}

// openDir returns a short path that every user can pass through, which t.TempDir is not.
func openDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "localpg ")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// stranger returns an ordinary user other than PostgreSQL's, or nil if we are not root.
func stranger(t *testing.T) *account {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	a, err := lookupAccount("daemon")
	must(t, err)
	return a
}

func TestDataOutlivesTheServer(t *testing.T) {
	t.Parallel()
	// Long, with awkward characters, below a directory that only we can enter.
	dir := filepath.Join(t.TempDir(), "订单 data, it's "+strings.Repeat("long", 30))
	must(t, os.MkdirAll(filepath.Join(dir, homeName, stagingName, "left by a crash"), 0o700))
	s := start(t, Options{Dir: dir})
	wantValue(t, s.URL(), `SELECT concat_ws(' ', pg_encoding_to_char(encoding), datcollate, current_setting('fsync'),
		current_setting('shared_buffers'), current_setting('listen_addresses')) FROM pg_database WHERE datname = 'postgres'`,
		"UTF8 C on 256MB ")
	wantValue(t, s.URL(), "CREATE TABLE kept AS SELECT '订单' AS word; SELECT pg_reload_conf()", "t")

	_, err := Start(t.Context(), Options{Dir: dir})
	wantError(t, err, "in use by another Halfpast", "--data-dir")

	pid, socketDir := postgresPID(t, dir), s.cluster.host.socketDir
	must(t, s.Stop())
	must(t, s.Stop())
	awaitExit(t, pid)
	if _, err := os.Stat(socketDir); !os.IsNotExist(err) {
		t.Errorf("the socket's directory is left behind: %v", err)
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory's mode was changed: %v, %v", info.Mode(), err)
	}

	_, err = Start(t.Context(), Options{Dir: dir, Settings: map[string]string{"work_mem": "plenty"}})
	wantError(t, err, "work_mem", "plenty")

	s = start(t, Options{Dir: dir, Settings: map[string]string{"shared_buffers": "32MB"}})
	wantValue(t, s.URL(), "SELECT word || current_setting('shared_buffers') FROM kept", "订单32MB")
}

func TestOwnerIsKilledOrInterrupted(t *testing.T) {
	t.Parallel()
	dir, user := openDir(t), stranger(t)
	if user != nil {
		must(t, user.take(dir))
	}
	owner, address := startOwner(t, dir, user)
	wantValue(t, address, "CREATE TABLE kept AS SELECT 7 AS n", "")

	must(t, owner.Process.Kill())
	owner, address = startOwner(t, dir, user)
	wantValue(t, address, "SELECT n FROM kept", "7")

	must(t, syscall.Kill(-owner.Process.Pid, syscall.SIGINT))
	must(t, owner.Wait())

	// Root, if we are, runs the data as the user who has it.
	owner, address = startOwner(t, dir, nil)
	wantValue(t, address, "SELECT count(*) FROM drained", "0")
	pid := postgresPID(t, dir)
	watchdog, err := syscall.Getpgid(pid)
	must(t, err)
	must(t, owner.Process.Kill())
	awaitExit(t, pid)
	awaitExit(t, watchdog)
}

func TestPostgresIsKilled(t *testing.T) {
	t.Parallel()
	dir := openDir(t)
	must(t, os.Chmod(dir, 0o700))
	s := start(t, Options{Dir: dir})
	wantValue(t, s.URL(), "CREATE TABLE kept AS SELECT 7 AS n", "")
	must(t, s.process.Kill())
	<-s.Done()
	wantError(t, s.Stop(), "killed")

	// As after a reboot: the process id in the files now belongs to something else of that user's.
	other := exec.CommandContext(t.Context(), "sleep", "600")
	if a := s.cluster.host.account; a != nil {
		other.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential()}
	}
	must(t, other.Start())
	t.Cleanup(func() { _ = other.Wait() })
	replacePID := func(name string) {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		changed := strings.Replace(string(text), strconv.Itoa(s.process.Pid), strconv.Itoa(other.Process.Pid), 1)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(changed), 0o600))
	}
	replacePID("postgres/data/postmaster.pid")
	replacePID("postgres/.s.PGSQL.5432.lock")
	_, err := Start(t.Context(), Options{Dir: dir})
	wantError(t, err, "postmaster.pid") // not known to be ours, so it stays

	replacePID(postgresLockName)
	wantValue(t, start(t, Options{Dir: dir}).URL(), "SELECT n FROM kept", "7")
}

func TestOtherUsersCannotConnect(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	dir := filepath.Join(openDir(t), "new")
	_, err = Start(t.Context(), Options{Dir: dir, Port: port})
	wantError(t, err, "could not bind")
	must(t, listener.Close())

	s := start(t, Options{Dir: dir, Port: port})
	wantValue(t, s.URL(), "SELECT host(inet_server_addr())", "127.0.0.1")
	u, err := url.Parse(s.URL())
	must(t, err)
	u.User = url.UserPassword(superuser, "wrong")
	_, err = query(u.String(), "SELECT 1")
	wantError(t, err, "password authentication failed")

	for _, name := range []string{passwordName, homeName, fmt.Sprintf("%s/.s.PGSQL.%d", homeName, port)} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", name, info.Mode())
		}
	}
}
