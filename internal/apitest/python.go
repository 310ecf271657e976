package apitest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// pythonLimit ends a program that hangs, so that its test fails with its output.
const pythonLimit = 5 * time.Minute

// findModules fails unless the modules that are its arguments are installed. It imports none, as that takes long.
const findModules = `import importlib.util, sys
sys.exit(sys.version_info < (3, 11) or not all(map(importlib.util.find_spec, sys.argv[1:])))`

// Python returns a command that runs Python with the checkout's package, which is under root. The interpreter is
// HALFPAST_TEST_PYTHON or else python3, and the test is skipped unless that has all the modules.
func Python(t testing.TB, root string, modules []string, args ...string) *exec.Cmd {
	t.Helper()
	python := cmp.Or(os.Getenv("HALFPAST_TEST_PYTHON"), "python3")
	if exec.CommandContext(t.Context(), python, append([]string{"-c", findModules}, modules...)...).Run() != nil {
		pgtest.Missing(t, "Python 3.11 with the modules "+strings.Join(modules, ", ")+" (HALFPAST_TEST_PYTHON)")
	}
	source, err := filepath.Abs(filepath.Join(root, "sdk", "python", "src"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), pythonLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, python, args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+source, "PYTHONUTF8=1")
	return cmd
}
