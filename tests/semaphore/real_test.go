package semaphore

import (
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestRealServer runs the scenario on the Semaphore binary that FLEET_TEST_SEMAPHORE names.
func TestRealServer(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("FLEET_TEST_SEMAPHORE")
	if binary == "" {
		t.Skip("FLEET_TEST_SEMAPHORE does not name a Semaphore server's binary")
	}
	scenario(t, "2.16", func(path string) server { return startReal(t, binary, path) })
}

// startReal starts a server of the test's own, on loopback with a database in a file, and makes a token for its admin.
func startReal(t *testing.T, binary, path string) server {
	t.Helper()
	const password = "the-admin's-password"
	dir, port := t.TempDir(), freePort(t)
	config := filepath.Join(dir, "config.json")
	write(t, config, jsonText(object{
		"dialect": "bolt", "bolt": object{"host": filepath.Join(dir, "database")},
		"interface": "127.0.0.1", "port": fmt.Sprintf(":%d", port), "tmp_path": filepath.Join(dir, "tmp"),
		"cookie_hash": testKey, "cookie_encryption": testKey, "access_key_encryption": testKey,
	}))
	semaphore := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), binary, append(args, "--config", config)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + path, "HOME=" + dir}
		return cmd
	}
	output(t, semaphore("user", "add", "--admin", "--login", userName, "--name", userName, "--email", userName+"@example.com", "--password", password))
	process := semaphore("server")
	check(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // the test's context has ended it

	jar, err := cookiejar.New(nil)
	check(t, err)
	s := server{url: fmt.Sprintf("http://127.0.0.1:%d", port), client: http.Client{Jar: jar}}
	eventually(t, "Semaphore to listen", func() bool {
		return s.try(t, http.MethodPost, "/auth/login", object{"auth": userName, "password": password}, nil) == nil
	})
	var token struct{ ID string }
	check(t, s.try(t, http.MethodPost, "/user/tokens", object{}, &token))
	return server{url: s.url, token: token.ID}
}

// testKey is 32 bytes in base64.
const testKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
