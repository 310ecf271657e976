//go:build unix

package clients

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

const adminToken = "clients-test-admin-token"

// language is one driver. A library with several faces, such as blocking and asynchronous, has one for each.
type language struct {
	name  string
	start func(*testing.T) *driver
}

var languages = []language{
	{name: "go", start: startGo},
	{name: "typescript", start: startTypeScript},
	{name: "python", start: startPython("sync")},
	{name: "python-async", start: startPython("async")},
}

var scenarios = map[string]func(*scene){
	"killed node":     killedNode,
	"unknown outcome": unknownOutcome,
	"retry after":     retryAfter,
	"batches":         batches,
	"bad message":     badMessageFailsAlone,
	"exact bodies":    exactBodies,
	"namespace":       namespace,
	"cluster":         func(s *scene) { consumeInMode(s, "cluster") },
	"broadcast":       func(s *scene) { consumeInMode(s, "broadcast") },
	"shared":          func(s *scene) { consumeInMode(s, "shared") },
	"ordered":         func(s *scene) { consumeInMode(s, "ordered") },
	"verdicts":        handlerVerdicts,
	"put off":         putOff,
	"hung extension":  hungExtension,
	"slow handler":    slowHandler,
	"stop":            stopWithWorkInHand,
	"missing group":   missingGroup,
	"read":            readResumes,
	"push":            pushHandler,
	"postgres":        func(s *scene) { transactions(s, newPostgres(s.T)) },
	"mysql":           func(s *scene) { transactions(s, s.mariaDB.newDatabase(s.T)) },
}

func TestMain(m *testing.M) { apitest.Main(m) }

func TestClients(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, "--admin-token="+adminToken)
	mariaDB := newMariaDB(t)
	for _, language := range languages {
		t.Run(language.name, func(t *testing.T) {
			t.Parallel()
			driver := language.start(t)
			for name, scenario := range scenarios {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					scenario(newScene(t, driver, node.Client, mariaDB))
				})
			}
		})
	}
}

// scene is what one scenario has to work with.
type scene struct {
	*testing.T
	driver  *driver
	admin   *apitest.Client
	mariaDB *mariaDB
	// name is for the scenario's topic and its producer.
	name string
}

var names atomic.Int64

func newScene(t *testing.T, d *driver, server *apitest.Client, m *mariaDB) *scene {
	admin := server.For(t).With(apitest.Token(adminToken))
	return &scene{T: t, driver: d, admin: admin, mariaDB: m, name: fmt.Sprintf("s%d", names.Add(1))}
}

// step runs a part of a scenario as a subtest, under a new name.
func (s *scene) step(name string, run func(*scene)) {
	s.Run(name, func(t *testing.T) { run(newScene(t, s.driver, s.admin, s.mariaDB)) })
}

func (s *scene) topic() string    { return "/v1/topics/" + s.name }
func (s *scene) group() string    { return s.topic() + "/groups/workers" }
func (s *scene) producer() string { return "/v1/producers/" + s.name }

// put publishes without the library under test, and returns the message's id.
func (s *scene) put(body any) string {
	s.Helper()
	return s.admin.Post(s.topic()+"/messages", apitest.JSON{"body": body}).Want(201).Text("id")
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// watch looks at a library's sources, so that go test does not reuse a result after one of them changes.
func watch(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && !strings.Contains(path, "__pycache__") {
				_, err = os.Stat(path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// installed reports whether a program is on the PATH.
func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
