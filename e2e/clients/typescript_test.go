//go:build unix

package clients

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const typeScriptDir = "../../sdk/typescript"

// nodeModules returns what npm ci has installed for the TypeScript library.
func nodeModules(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs(typeScriptDir + "/node_modules")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir + "/esbuild"); err != nil || !installed("node") {
		pgtest.Missing(t, "Node, or sdk/typescript/node_modules (run make npm-deps)")
	}
	watch(t, typeScriptDir+"/src", typeScriptDir+"/test", typeScriptDir+"/package.json")
	return dir
}

// runIn runs a program to its end, and returns all that it printed.
func runIn(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*apitest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	// npm leaves its children running when it is killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// bundleForNode compiles a file of the library's tests, with the library's sources, and returns the result's path.
func bundleForNode(t *testing.T, source string) string {
	t.Helper()
	modules := nodeModules(t)
	dir := t.TempDir()
	link(t, modules, dir+"/node_modules")
	runIn(t, typeScriptDir, nil, modules+"/.bin/esbuild", source, "--bundle", "--platform=node", "--format=esm", "--target=node20",
		"--packages=external", "--outfile="+dir+"/main.mjs")
	return dir + "/main.mjs"
}

func startTypeScript(t *testing.T) *driver {
	return startProgram(t, exec.CommandContext(t.Context(), "node", bundleForNode(t, "test/driver.ts")))
}
