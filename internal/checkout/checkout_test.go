package checkout_test

import (
	"context"
	"encoding/hex"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/fault"
)

func (w *world) clone(url, version string) *checkout.Tree {
	w.Helper()
	tree, err := checkout.Clone(w.Context(), checkout.Options{URL: url, Version: version, Dir: w.kept})
	w.must(err)
	w.Cleanup(func() { w.must(tree.Close()) })
	return tree
}

// has checks a file's text; "" means that it must not exist.
func (w *world) has(dir, name, want string) {
	w.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
		w.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// gives checks that a version's main.tf is want, and returns where the tree was.
func (w *world) gives(url, version, want string) string {
	w.Helper()
	tree := w.clone(url, version)
	w.has(tree.Dir, "main.tf", want)
	w.must(tree.Close())
	return tree.Dir
}

func (w *world) refuses(o checkout.Options, want string) {
	w.Helper()
	o.Dir = w.kept
	_, err := checkout.Clone(w.Context(), o)
	if err == nil {
		w.Fatalf("no error, want %q", want)
	}
	if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, "s3cret") || len(text) > 500 || fault.All(err)[0].Next == "" {
		w.Errorf("want a short error with %q, a next step and no secret; got:\n%s", want, text)
	}
}

func TestEveryKindOfVersionOverEveryTransport(t *testing.T) {
	w := newWorld(t)
	buried := w.commit("buried")
	w.commit("light")
	w.git(w.repo, "tag", "light")
	w.commit("annotated")
	w.git(w.repo, "tag", "-a", "-m", "a release", "v1.0")
	w.commit("topic")
	w.git(w.repo, "branch", "feature/topic")
	tip := w.commit("tip")
	w.git(w.root, "clone", "--bare", "--no-local", "infra", "bare.git")
	w.git(w.root, "clone", "--bare", "--shared", "infra", "borrowing.git")
	w.git(w.root+"/bare.git", "config", "uploadpack.allowReachableSHA1InWant", "true")
	web, _ := w.https()
	address, _ := w.ssh()
	for _, url := range []string{w.repo, "file://" + w.root + "/bare", w.root + "/borrowing.git", web, strings.Replace(web, "infra", "bare.git", 1),
		"ssh://git@" + address + "/infra", "ssh://git@" + address + "/bare.git"} {
		for _, c := range [][2]string{{"main", "tip"}, {buried, "buried"}, {"light", "light"}, {"v1.0", "annotated"},
			{"", "tip"}, {"refs/heads/feature/topic", "topic"}} {
			w.gives(url, c[0], c[1])
		}
		if !strings.Contains(url, "borrowing") {
			w.gives(url, strings.ToUpper(buried[:7]), "buried")
		}
		if got := w.clone(url, "main").Commit; got != tip {
			t.Errorf("%s: commit %s, want %s", url, got, tip)
		}
		w.refuses(checkout.Options{URL: url, Version: "mian"}, `Did you mean "main"?`)
		w.refuses(checkout.Options{URL: url, Version: strings.Repeat("a", 40)}, "no branch, tag or commit")
	}
	w.git(w.repo, "branch", "light")
	w.refuses(checkout.Options{URL: web, Version: "light"}, "refs/tags/light")
}

func TestFetchesOnlyWhenTheVersionHasMoved(t *testing.T) {
	w := newWorld(t)
	first := w.commit("one")
	url, packs := w.https()
	dir := w.gives(url, "main", "one")
	w.gives(url, "main", "one")
	if packs.Load() != 1 {
		t.Errorf("%d packs for two runs, want 1", packs.Load())
	}
	w.commit("two")
	if next := w.gives(url, "main", "two"); next != dir {
		t.Errorf("the tree moved from %s to %s", dir, next)
	}
	w.git(w.repo, "reset", "--hard", first)
	w.gives(url, "main", "one")
	w.Setenv("FLEET_VMS_GIT_TOKEN", "")
	w.refuses(checkout.Options{URL: url, Version: "main"}, "wants a login")
}

func TestEditsAndDamageAreDiscarded(t *testing.T) {
	w := newWorld(t)
	w.write(w.repo, "modules/vm/main.tf", "module")
	w.must(os.Chmod(w.write(w.repo, "hook.sh", "script"), 0o700))
	w.must(os.Symlink("modules/vm/main.tf", w.repo+"/link"))
	w.commit("one")
	outside := t.TempDir()
	w.write(outside, "vm/main.tf", "mine")
	dir := w.gives(w.repo, "main", "one")
	for name, harm := range map[string]func(){
		"edit":          func() { w.write(dir, "main.tf", "two") },
		"stray":         func() { w.write(dir, "override.tf", "x"); w.write(dir, "new/file", "x") },
		"run bit":       func() { w.must(os.Chmod(dir+"/hook.sh", 0o600)) },
		"link to file":  func() { w.must(os.Remove(dir + "/link")); w.write(dir, "link", "module") },
		"linked folder": func() { w.must(os.RemoveAll(dir + "/modules")); w.must(os.Symlink(outside, dir+"/modules")) },
		"no tree":       func() { w.must(os.RemoveAll(dir)) },
		"torn manifest": func() { w.must(os.Truncate(dir+".json", 40)); w.write(dir, "main.tf", "") },
	} {
		t.Log(name)
		harm()
		w.gives(w.repo, "main", "one")
		w.has(dir, "link", "module")
		w.has(dir, "override.tf", "")
		w.has(dir, "new/file", "")
		w.has(outside, "vm/main.tf", "mine")
		_, err := os.Readlink(dir + "/link")
		if info, _ := os.Stat(dir + "/hook.sh"); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s: the link or the run bit is lost", name)
		}
	}
}

func TestWhatARunMadeIsKept(t *testing.T) {
	w := newWorld(t)
	w.write(w.repo, "old.txt", "old")
	w.commit("one")
	tree := w.clone(w.repo, "main")
	for _, name := range []string{"out/hosts.ini", "later", "override.tf"} {
		w.write(tree.Dir, name, "made")
	}
	w.must(tree.Close())
	w.must(os.Remove(w.repo + "/old.txt"))
	w.write(w.repo, "later/file", "tracked")
	w.commit("two")
	dir := w.gives(w.repo, "main", "two")
	for name, want := range map[string]string{"out/hosts.ini": "made", "later/file": "tracked", "override.tf": "", "old.txt": ""} {
		w.has(dir, name, want)
	}
}

func TestRunsAtOnceHaveTheirOwnTrees(t *testing.T) {
	w := newWorld(t)
	versions := []string{w.commit("0"), w.commit("1")}
	trees, errs := make([]*checkout.Tree, 6), make([]error, 6)
	var runs sync.WaitGroup
	for i := range trees {
		runs.Go(func() {
			trees[i], errs[i] = checkout.Clone(t.Context(), checkout.Options{URL: w.repo, Version: versions[i%2]})
		})
	}
	runs.Wait()
	for i, tree := range trees {
		w.must(errs[i])
		w.has(tree.Dir, "main.tf", string(rune('0'+i%2)))
		w.write(tree.Dir, "main.tf", "spoilt")
		if !strings.HasPrefix(tree.Dir, w.home) {
			t.Errorf("%s is not in the user's cache", tree.Dir)
		}
		w.must(tree.Close())
	}
}

func TestAnOldCloneAndOtherFilesAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.commit("old")
	w.git(w.kept, "clone", w.repo, ".")
	w.write(w.kept, "notes.txt", "mine")
	w.commit("new")
	w.gives(w.repo, "main", "new")
	if status := w.git(w.kept, "status", "--porcelain"); status != "?? notes.txt" {
		t.Errorf("git status says %q", status)
	}
}

func TestSubmodules(t *testing.T) {
	w := newWorld(t)
	top := w.repo
	w.git(w.root, "init", "-b", "main", "part")
	w.repo = w.root + "/part"
	pinned := w.commit("pinned")
	w.commit("later")
	w.repo = top
	w.commit("top")
	url, _ := w.https()
	link := func(modules string) {
		w.write(top, ".gitmodules", modules)
		w.git(top, "update-index", "--add", "--cacheinfo", "160000,"+pinned+",lib/part")
		w.git(top, "add", ".gitmodules")
		w.git(top, "commit", "-m", "link")
	}
	link("[submodule \"p\"]\npath = lib/part\nurl = ../part\n")
	w.has(w.gives(url, "main", "top"), "lib/part/main.tf", "pinned")
	link("[submodule \"p\"]\npath = lib/part\nurl = " + w.root + "/part\n")
	w.has(w.gives(top, "main", "top"), "lib/part/main.tf", "pinned")
	w.refuses(checkout.Options{URL: url}, "a folder of this machine")
	link("")
	w.refuses(checkout.Options{URL: url}, "submodule lib/part")
}

func TestMalformedAndOversizedTreesAreRefused(t *testing.T) {
	w := newWorld(t)
	w.commit("one")
	// folder stores a tree whose entries all hold the same tree.
	folder := func(hash string, names ...string) string {
		id, err := hex.DecodeString(hash)
		w.must(err)
		var text strings.Builder
		for _, name := range names {
			text.WriteString("40000 " + name + "\x00" + string(id))
		}
		return w.git(w.repo, "hash-object", "-w", "--literally", "-t", "tree", w.write(w.home, "tree", text.String()))
	}
	refused := func(tree, want string) {
		w.refuses(checkout.Options{URL: w.repo, Version: w.git(w.repo, "commit-tree", "-m", "x", tree)}, want)
	}
	tree := w.git(w.repo, "rev-parse", "HEAD^{tree}")
	for _, names := range [][]string{{".."}, {".git"}, {"a/b"}, {"a", "a"}} {
		refused(folder(tree, names...), "Cannot read the git repository")
	}
	for range 5 {
		tree = folder(tree, strings.Split("0123456789", "")...)
	}
	refused(tree, "too large")
}

func TestHTTPSLogin(t *testing.T) {
	w := newWorld(t)
	w.commit("one")
	plain, _ := w.https()
	with := func(password string) string { return strings.Replace(plain, "//", "//me:"+password+"@", 1) }
	w.refuses(checkout.Options{URL: plain + "-gone"}, "No such git repository")
	w.refuses(checkout.Options{URL: plain, Home: "https://example.com/infra"}, "no token for its server")
	w.refuses(checkout.Options{URL: with("s3cret-wrong")}, "the token in the URL")
	w.refuses(checkout.Options{URL: with(token)}, "Malformed git URL")
	w.Setenv("FLEET_VMS_GIT_TOKEN", "s3cret-wrong")
	w.refuses(checkout.Options{URL: plain}, "cannot be read with FLEET_VMS_GIT_TOKEN")
	url := with(url.QueryEscape(token))
	w.gives(url, "main", "one")
	w.must(filepath.WalkDir(w.kept, func(name string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(name); strings.Contains(name+string(text), "s3cret") {
			t.Errorf("%s holds the token", name)
		}
		return err
	}))
	if secrets := checkout.Secrets(url); !slices.Contains(secrets, token) || !slices.Contains(secrets, "s3cret-wrong") || slices.Contains(secrets, "me") {
		t.Errorf("secrets are %q", secrets)
	}
	w.Setenv("GIT_SSL_CAINFO", "")
	w.refuses(checkout.Options{URL: url}, "set GIT_SSL_CAINFO")
	w.write(w.home, ".gitconfig", "[http \""+plain+"\"]\nsslCAInfo = ~/ca.pem\n")
	w.gives(url, "main", "one")
}

func TestSSHLogin(t *testing.T) {
	w := newWorld(t)
	w.commit("one")
	address, key := w.ssh()
	url := "ssh://git@" + address + "/infra"
	w.refuses(checkout.Options{URL: url + "-gone"}, "does not appear to be a git repository")
	w.must(os.Rename(w.home+"/.ssh/id_ed25519", w.home+"/deploy key"))
	w.refuses(checkout.Options{URL: url}, "none of the 0 keys")

	w.Setenv("GIT_SSH_COMMAND", `ssh -i "$HOME/deploy key" -o IdentitiesOnly=yes`)
	w.gives(url, "main", "one")
	w.Setenv("GIT_SSH_COMMAND", "")
	host, port, _ := net.SplitHostPort(address)
	w.write(w.home, ".ssh/config", "Match host other\n Port 1\nHost localhost\n HostName "+host+"\n Port "+port+"\n User git\n IdentityFile \"~/deploy key\"\n")
	w.gives("localhost:infra", "main", "one")
	w.agent(key)
	w.gives(url, "main", "one")

	_, other := w.newKey()
	w.trust(address, other)
	w.refuses(checkout.Options{URL: url}, "Wrong ssh host key")
	w.must(os.Remove(w.home + "/.ssh/known_hosts"))
	w.refuses(checkout.Options{URL: url}, "ssh-keyscan -p "+port)
}

func TestServersThatAreDeadOrSilent(t *testing.T) {
	w := newWorld(t)
	for _, scheme := range []string{"https://", "ssh://"} {
		l := w.listen("tcp", "127.0.0.1:0")
		url := scheme + l.Addr().String() + "/infra"
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			if conn, err := l.Accept(); err == nil {
				t.Cleanup(func() { _ = conn.Close() })
			}
		}()
		if _, err := checkout.Clone(ctx, checkout.Options{URL: url}); err == nil || !strings.Contains(err.Error(), "stopped") {
			t.Errorf("%s: got %v, want a stopped run", url, err)
		}
		w.must(l.Close())
		w.refuses(checkout.Options{URL: url}, "Cannot reach the git server")
	}
	w.refuses(checkout.Options{URL: w.home}, "vms_config_dir")
	w.refuses(checkout.Options{URL: w.repo, Version: "main"}, "It is empty")
}

func TestParseModuleSource(t *testing.T) {
	for source, want := range map[string]string{
		"git::https://example.com/vm.git":                  "https://example.com/vm.git||",
		"git::https://example.com/a.git//m/vm?ref=v1.2":    "https://example.com/a.git|v1.2|m/vm",
		"git::ssh://git@example.com/a?depth=1&ref=topic/x": "ssh://git@example.com/a|topic/x|",
		"git::file:///srv/a//vm/":                          "file:///srv/a||vm",
		"git@example.com:org/a.git//vm":                    "git@example.com:org/a.git||vm",
		"github.com/org/a/m//vm?ref=main":                  "https://github.com/org/a.git|main|m/vm",
		"git::https://example.com/a//../b":                 "",
		"git::ssh://example.com/a?sshkey=abc":              "",
		"https://example.com/a.zip":                        "",
		"org/vm/proxmox":                                   "",
		"./modules/vm":                                     "",
	} {
		got := ""
		if url, ref, subdir, ok := checkout.ParseModuleSource(source); ok {
			got = url + "|" + ref + "|" + subdir
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestAServerThatHangsUpCannotBeReached(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 256)) // With the client's greeting read, it sees an end and no reset.
			_ = conn.Close()
		}
	}()
	w := newWorld(t)
	w.refuses(checkout.Options{URL: "ssh://git@" + listener.Addr().String() + "/infra.git"}, "Cannot reach the git server")
}
