//go:build unix

package release_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

var (
	codeBlock  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan   = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)|(?:src|href)="([^"]+)"`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	flagInHelp = regexp.MustCompile(`(?m)^ {1,6}(?:-\w, )?(--[a-z][a-z0-9-]*)`)
	flagInText = regexp.MustCompile(`--[a-z][a-z0-9-]*`)
)

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestRelativeLinksResolve(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md")) // the pattern is well formed
	linked := map[string]bool{}
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "examples", "README.md")) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			to, err := url.Parse(match[1] + match[2] + match[3])
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if to.IsAbs() {
				continue
			}
			target := page
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(page), to.Path)
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, to)
			} else if to.Fragment != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchors(t, target), to.Fragment) {
				t.Errorf("%s links to %s, which has no such heading", page, to)
			}
		}
	}
	for _, page := range pages {
		if !linked[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}

func TestConfigurationNamesEveryFlag(t *testing.T) {
	t.Parallel()
	help, err := apitest.Command(t, "serve", "--help").Output()
	flags := flagInHelp.FindAllStringSubmatch(string(help), -1)
	if err != nil || len(flags) < 2 {
		t.Fatalf("found no flags: %v\n%s", err, help)
	}
	named := flagInText.FindAllString(read(t, root, "docs", "configuration.md"), -1)
	for _, flag := range flags {
		if flag[1] != "--help" && !slices.Contains(named, flag[1]) {
			t.Errorf("docs/configuration.md does not name %s", flag[1])
		}
	}
}
