package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// repository is where the source is, as the benchmarks run in bench/.
const repository = ".."

// Build returns the path of a server. The name is that of a program, or a git revision to compile, or empty to compile
// the working tree.
func (r *Rig) Build(ctx context.Context, name string) (string, error) {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		return filepath.Abs(name)
	}
	dir, err := os.MkdirTemp(r.dir, "build-")
	if err != nil {
		return "", err
	}
	source := repository
	if name != "" {
		source = dir
		if err := export(ctx, name, dir); err != nil {
			return "", err
		}
	}
	binary := filepath.Join(dir, "halfpast")
	if _, err := output(ctx, "go", "build", "-C", source, "-o", binary, "./cmd/halfpast"); err != nil {
		return "", fmt.Errorf("build the server (run this in bench/, or pass a program's path): %w", err)
	}
	return binary, nil
}

// export writes a revision's files to a directory, and leaves the repository as it is.
func export(ctx context.Context, revision, dir string) error {
	commit, err := output(ctx, "git", "-C", repository, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return fmt.Errorf("%q is neither a file (a relative path starts in bench/) nor a git revision: %w", revision, err)
	}
	archive := filepath.Join(dir, "source.tar")
	if _, err := output(ctx, "git", "-C", repository, "archive", "--output", archive, commit); err != nil {
		return err
	}
	_, err = output(ctx, "tar", "-x", "-f", archive, "-C", dir)
	return err
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", program, err, complaint.String())
	}
	return strings.TrimSpace(string(out)), nil
}
