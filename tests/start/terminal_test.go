package start

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// session is init on a pseudo-terminal.
type session struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	tty      *os.File
	settings *term.State // as they were before it
	output   chan string
	screen   string
	seen     int // how much of the screen was waited for already
}

func (n *newcomer) sitDown() *session {
	t := n.t
	t.Helper()
	delete(n.Env, tokenVariable)
	keyboard, tty, err := pty.Open()
	must(t, err)
	t.Cleanup(func() { keyboard.Close(); tty.Close() })
	s := &session{t: t, keyboard: keyboard, tty: tty, output: make(chan string, 1<<12)}
	s.settings, err = term.GetState(int(tty.Fd()))
	must(t, err)
	s.cmd = exec.CommandContext(t.Context(), testkit.Binary(t), "init", n.project)
	s.cmd.Env, s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = n.Environ(), tty, tty, tty
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(t, s.cmd.Start())
	go func() {
		for piece := make([]byte, 1<<12); ; {
			size, err := keyboard.Read(piece)
			if err != nil {
				return
			}
			s.output <- string(piece[:size])
		}
	}()
	return s
}

// answer waits for a text, and then presses keys.
func (s *session) answer(text, keys string) {
	s.t.Helper()
	for !strings.Contains(s.screen[s.seen:], text) {
		select {
		case piece := <-s.output:
			s.screen += piece
		case <-time.After(time.Minute):
			s.t.Fatalf("want %q on the screen:\n%s", text, s.screen)
		}
	}
	s.seen += strings.Index(s.screen[s.seen:], text) + len(text)
	_, err := s.keyboard.WriteString(keys)
	must(s.t, err)
}

// end waits for the last words, and wants the terminal to be as it was.
func (s *session) end(words string, code int) {
	s.t.Helper()
	s.answer(words, "")
	_ = s.cmd.Wait()
	now, err := term.GetState(int(s.tty.Fd()))
	if err != nil || *now != *s.settings || s.cmd.ProcessState.ExitCode() != code {
		s.t.Errorf("%v, with the terminal's settings %v (%v), which were %v", s.cmd.ProcessState, now, err, s.settings)
	}
}

func (s *session) reachTheToken(n *newcomer) {
	s.answer("Proxmox server", strings.TrimPrefix(n.Sim.Endpoint(), "https://")+"x\x7f\r")
	s.answer("(yes/no): ", "")
	wantWords(s.t, strings.ToLower(strings.ReplaceAll(s.screen, ":", "")), n.fingerprint)
	if asked := n.Sim.Requests(); asked > 0 {
		s.t.Errorf("%d requests before the certificate was confirmed", asked)
	}
	s.answer("", "yes\r")
	s.answer("SECRET): ", "")
}

func TestTheDialogueOnATerminal(t *testing.T) {
	t.Parallel()
	const (
		secret = "0b1c2d3e-typed-secret"
		token  = "o'hara$HOME`id`\\@pve!init=" + secret
	)
	n := newNewcomer(t)
	n.Sim.SetToken(token, testkit.DocumentedACL(t))
	n.WriteFile(n.Home+"/.ssh/id_ed25519.pub", publicKey)
	s := n.sitDown()
	s.reachTheToken(n)
	s.answer("", token+"\r")
	for _, prompt := range []string{"Node", "Image", "Store", "Bridge", "Keys"} {
		s.answer(prompt+" [1]: ", "\r")
	}
	s.end("ansible-playbook -i fleet-vms.yml site.yml", 0)

	const show = `. ./secrets.env && printenv PROXMOX_VE_API_TOKEN TF_ENCRYPTION`
	loaded := n.run("sh", "-c", show).OK().Stdout
	wantWords(t, loaded, token+"\n", "pbkdf2")
	for _, shell := range []string{"bash", "zsh"} {
		if _, err := exec.LookPath(shell); err != nil {
			t.Logf("%s is not installed", shell)
			continue
		}
		got := n.run("env", "-u", tokenVariable, "-u", "TF_ENCRYPTION", shell, "-c", show).OK()
		if got.Stdout != loaded {
			t.Errorf("%s reads the secrets otherwise than sh: %v", shell, got)
		}
	}
	passphrase := regexp.MustCompile(`passphrase += "(\w{32,})"`).FindStringSubmatch(loaded)[1]
	if strings.Contains(s.screen, secret) || strings.Contains(s.screen, passphrase) {
		t.Errorf("a secret is on the screen:\n%s", s.screen)
	}
	wantWords(t, n.run("cat", "opentofu/terraform.tfvars").Stdout, cloudImage, "$${ann}")
}

func TestAnInterruptLeavesNothingAndRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*newcomer, *session){
		"Ctrl-C at the token":  func(_ *newcomer, s *session) { s.answer("", "half\x03") },
		"SIGTERM at the token": func(_ *newcomer, s *session) { must(s.t, s.cmd.Process.Signal(syscall.SIGTERM)) },
		"Ctrl-C at a silent server": func(n *newcomer, s *session) {
			n.Sim.SetHooks(pvesim.Hooks{Before: func(pvesim.Request) {
				_, _ = s.keyboard.WriteString("\x03") // If that fails, so does the wait for the last words.
				<-s.t.Context().Done()
			}})
			s.answer("", n.Sim.Token()+"\r")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNewcomer(t)
			s := n.sitDown()
			s.reachTheToken(n)
			interrupt(n, s)
			s.end("Nothing was written", 1)
			n.wantNothingLeft()
		})
	}
}
