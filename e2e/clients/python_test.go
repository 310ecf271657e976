//go:build unix

package clients

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

const pythonSDK = "../../sdk/python"

// startPython runs the driver of the blocking client ("sync") or of the asynchronous one ("async").
func startPython(face string) func(*testing.T) *driver {
	return func(t *testing.T) *driver {
		watch(t, pythonSDK+"/src", pythonSDK+"/tests")
		modules := []string{"httpx", "psycopg", "pymysql", "uvicorn"}
		return startProgram(t, apitest.Python(t, "../..", modules, pythonSDK+"/tests/driver.py", face))
	}
}

// TestPython runs the package's own tests, which build its wheel and run its guide too.
func TestPython(t *testing.T) {
	t.Parallel()
	watch(t, pythonSDK+"/src", pythonSDK+"/tests", pythonSDK+"/pyproject.toml", "../../docs/python-client.md")
	modules := []string{"httpx", "psycopg", "pymysql", "sqlalchemy", "greenlet", "hatchling", "pytest"}
	cmd := apitest.Python(t, "../..", modules, "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider", pythonSDK)
	cmd.Env = append(cmd.Env,
		"HALFPAST_URL="+apitest.Start(t).URL, "DATABASE_URL="+newPostgres(t).url, "MYSQL_URL="+newMariaDB(t).newDatabase(t).url)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
