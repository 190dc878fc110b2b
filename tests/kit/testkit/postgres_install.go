package testkit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// nobody is the user that runs the server when the tests run as root, which PostgreSQL refuses to be.
const nobody = 65534

func asPostgresUser(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func runAsPostgresUser(program string, args ...string) error {
	if output, err := asPostgresUser(exec.CommandContext(context.Background(), program, args...)).CombinedOutput(); err != nil { //nolint:gosec // The test's own server.
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

func postgresFolder() (string, error) {
	dir, err := os.MkdirTemp("", "fleet-postgres-")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	return dir, err
}

// findPostgres returns the folder of the server's programs.
func findPostgres() (string, error) {
	folders, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	slices.Reverse(folders)
	folders = slices.Concat(filepath.SplitList(os.Getenv("PATH")), folders, []string{filepath.Join(Root(), ".tools", "postgres", "bin")})
	for _, folder := range folders {
		_, serverErr := os.Stat(filepath.Join(folder, "postgres"))
		if _, err := os.Stat(filepath.Join(folder, "initdb")); err == nil && serverErr == nil {
			return folder, nil
		}
	}
	return "", errors.New("no PostgreSQL server was found: run make tools")
}

// install gives the server a data folder, copied from a template since initdb is slow.
func (s *PostgresServer) install() (err error) {
	if s.bin, err = findPostgres(); err != nil {
		return err
	}
	template, err := postgresTemplate(s.bin)
	if err != nil {
		return err
	}
	if s.dir, err = postgresFolder(); err != nil {
		return err
	}
	return runAsPostgresUser("cp", "-Rp", filepath.Join(template, "data"), s.dir)
}

// postgresTemplate returns a folder that initdb has filled, made once for each user and build of the server.
func postgresTemplate(bin string) (string, error) {
	info, err := os.Stat(filepath.Join(bin, "postgres"))
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Append(nil, bin, info.Size(), info.ModTime().Unix(), os.Geteuid(), PostgresPassword))
	template := filepath.Join(os.TempDir(), fmt.Sprintf("fleet-postgres-template-%x", sum[:8]))
	if _, err := os.Stat(template); err == nil {
		return template, nil
	}
	dir, err := postgresFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	password := filepath.Join(dir, "password")
	if err := os.WriteFile(password, []byte(PostgresPassword), 0o644); err != nil { //nolint:gosec // The server's user must read it.
		return "", err
	}
	if err := runAsPostgresUser(filepath.Join(bin, "initdb"), "-D", filepath.Join(dir, "data"), "-U", "postgres", "-A", "scram-sha-256",
		"--pwfile", password, "-E", "UTF8", "--no-locale", "--no-sync", "--wal-segsize=1"); err != nil {
		return "", err
	}
	if err := os.Rename(dir, template); err != nil && !errors.Is(err, os.ErrExist) { // Another test process may have been quicker.
		return "", err
	}
	return template, nil
}
