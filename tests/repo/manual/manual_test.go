// Package manual keeps the README and the pages under docs true to the tree.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	if err != nil || len(found) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	return found
}

// anchors returns the names that a page's headings can be linked by.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

// otherPages are those outside docs.
var otherPages = []string{
	"README.md", "CHANGELOG.md", "tests/pvesim/README.md", "tests/tofu/compare/testdata/README.md",
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:]*)#?([^):]*)\)`)
	root := testkit.Root()
	linking := pages(t)
	for _, other := range otherPages {
		linking = append(linking, filepath.Join(root, other))
	}
	for _, page := range linking {
		for _, found := range link.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: %s has no heading %s", page, target, anchor)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, filepath.Join(testkit.Root(), "README.md"))
	for _, page := range pages(t) {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

func TestTheErrorsPageQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir(filepath.Join(testkit.Root(), "internal"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	quoted := regexp.MustCompile("`(?:[A-Z_]{4,})?([^`]+)`") // A variable's name is filled in at run time.
	messages := 0
	for _, row := range regexp.MustCompile(`(?m)^\|([^|]*)\|`).FindAllStringSubmatch(read(t, filepath.Join(testkit.Root(), "docs", "errors.md")), -1) {
		for _, message := range quoted.FindAllStringSubmatch(row[1], -1) {
			if messages++; !strings.Contains(source.String(), message[1]) {
				t.Errorf("nothing prints %s", message[0])
			}
		}
	}
	if messages == 0 {
		t.Fatal("the page quotes no message")
	}
}

// mostWords keeps the manual short enough to read. To add a topic, cut another.
const mostWords = 17_500

// Words are counted as by cat README.md docs/*.md | wc -w.
func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for _, page := range append(pages(t), filepath.Join(testkit.Root(), "README.md")) {
		words += len(strings.Fields(read(t, page)))
	}
	if words > mostWords {
		t.Errorf("the README and docs have %d words, and may have %d", words, mostWords)
	}
}
