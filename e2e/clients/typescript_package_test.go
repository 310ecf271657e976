//go:build unix

package clients

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// guidePrelude has what the guide's code takes for granted.
const guidePrelude = `
const { HALFPAST_URL: url = "", HALFPAST_TOKEN: token, DATABASE_URL: databaseUrl } = process.env;
const pushSecret = "whsec_c2VjcmV0";
const order = { id: "A-1001" };
const stop = new AbortController();
const { signal } = stop;
function award(body: { id: string }) {
  console.log("awarded:", body.id);
  stop.abort();
}
`

// guideEnd tries the guide's handlers, and ends the process, which its server would keep alive.
const guideEnd = `
console.log("check:", (await h.api.POST("/v1/producers/{producer}/test", { params: { path: { producer: "shop" } } })).outcome);
console.log("unsigned push:", (await POST(new Request("http://localhost", { method: "POST", body: "{}" }))).status);
process.exit();
`

// guideCode returns the blocks of the TypeScript guide that have this text after their opening fence.
func guideCode(t *testing.T, label string) string {
	t.Helper()
	var code strings.Builder
	for _, block := range regexp.MustCompile("(?s)```"+label+"\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/typescript-client.md"), -1) {
		code.WriteString(block[1])
	}
	if code.Len() == 0 {
		t.Fatalf("the guide has no block of %q", label)
	}
	return code.String()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func link(t *testing.T, target, path string) {
	t.Helper()
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
}

// installPackage packs the library, and returns a project outside the checkout that has installed the package.
func installPackage(t *testing.T) string {
	t.Helper()
	modules := nodeModules(t)
	// Packing builds, so it is done in a copy, where it cannot disturb a linter. The copy shares what npm ci installed.
	checkout := t.TempDir()
	library := checkout + "/sdk/typescript"
	writeFile(t, checkout+"/openapi.yaml", readFile(t, "../../openapi.yaml"))
	for _, name := range []string{".gitignore", "LICENSE", "README.md", "package.json", "tsconfig.json", "tsconfig.build.json"} {
		writeFile(t, library+"/"+name, readFile(t, typeScriptDir+"/"+name))
	}
	runIn(t, typeScriptDir, nil, "cp", "-R", "src", library)
	link(t, modules, library+"/node_modules")

	project := t.TempDir()
	writeFile(t, project+"/package.json", `{"type": "module"}`)
	runIn(t, library, nil, "npm", "pack", "--pack-destination", project)
	runIn(t, project, nil, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "./halfpast-1.0.0.tgz")
	// The database drivers are optional.
	runIn(t, project, nil, "node", "--input-type=module", "--eval", `import "halfpast"; import "halfpast/node"; import "halfpast/mysql";`)
	for _, name := range []string{"pg", "@types"} {
		link(t, modules+"/"+name, project+"/node_modules/"+name)
	}
	return project
}

// The guide's code and the example must pass the type check and run, on the package as a user installs it.
func TestTypeScriptPackage(t *testing.T) {
	t.Parallel()
	project := installPackage(t)
	port, err := pgtest.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	const example = "../../examples/typescript"
	writeFile(t, project+"/tsconfig.json", readFile(t, example+"/tsconfig.json"))
	writeFile(t, project+"/src/main.ts", readFile(t, example+"/src/main.ts"))
	writeFile(t, project+"/src/guide.ts", guidePrelude+strings.ReplaceAll(guideCode(t, "ts"), "8080", strconv.Itoa(port))+guideEnd)
	writeFile(t, project+"/src/page.ts", pagePrelude+guideCode(t, "ts browser"))
	runIn(t, project, nil, nodeModules(t)+"/.bin/tsc")

	node := apitest.Start(t, "--admin-token="+adminToken)
	databaseURL := pgtest.URL(t)
	env := []string{"HALFPAST_URL=" + node.URL, "HALFPAST_TOKEN=" + adminToken, "DATABASE_URL=" + databaseURL}
	s := newScene(t, nil, node.Client, nil)
	db := &database{db: openDatabase(t, "pgx", databaseURL)}

	s.step("guide", func(s *scene) {
		db.exec(s, `ALTER TABLE orders ADD paid boolean; INSERT INTO orders (id) VALUES ('A-1001')`)
		same(s, "the output", runIn(s.T, project, env, "node", "build/guide.js"), "awarded: A-1001\ntotal: 19.90\ncheck: rollback\nunsigned push: 401\n")
		same(s, "paid orders", db.count(s, `SELECT count(*) FROM orders WHERE paid`), 1)
		s.admin.Get("/v1/topics/orders/groups/points").Has("lag", 0)
		s.admin.Get("/v1/topics/timeouts").Has("timers", 0).Has("appended", 0)
		s.admin.Get("/v1/topics/reminders").Has("timers", 1)
	})
	s.step("example", func(s *scene) {
		out := runIn(s.T, project, env, "node", "build/main.js")
		id := regexp.MustCompile(`A-\d+`).FindString(out)
		same(s, "the output", out, fmt.Sprintf("created %s\npaid %[1]s\nreminder %[1]s\n", id))
		same(s, "paid orders", db.count(s, `SELECT count(*) FROM ts_orders WHERE paid`), 1)
		s.admin.Get("/v1/topics/ts-orders").Has("timers", 0).Has("appended", 3)
		s.admin.Get("/v1/topics/ts-orders/groups/billing").Has("lag", 0)
	})
	s.step("browser", func(s *scene) { readInChromium(s, project) })
}

func TestTypeScriptLibrary(t *testing.T) {
	t.Parallel()
	tests := bundleForNode(t, "test/library.ts")
	env := []string{"MYSQL_URL=" + newMariaDB(t).newDatabase(t).url, "POSTGRES_URL=" + pgtest.URL(t), "HALFPAST_URL=" + apitest.Start(t).URL}
	runIn(t, ".", env, "node", "--test-reporter=spec", tests)
}
