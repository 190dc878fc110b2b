package scaffold

import (
	"bytes"
	"crypto/rand"
	"embed"
	"encoding/pem"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	gotemplate "text/template"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/collection"
)

// The project's files, besides those of collection.Project.
const (
	configDir       = "opentofu"
	ignoreFile      = ".gitignore"
	secretsFile     = "secrets.env"
	ansibleFile     = "ansible.cfg"
	playbookFile    = "site.yml"
	projectFile     = "fleet-vms.yml"
	tfvarsFile      = configDir + "/terraform.tfvars"
	certificateFile = configDir + "/proxmox.crt"
)

// templated is in the order of writing: git is told of the secrets before they are there.
var templated = []string{ignoreFile, secretsFile, ansibleFile, playbookFile, tfvarsFile, projectFile}

//go:embed templates
var templateFiles embed.FS

// The delimiters leave the usual ones to Ansible. Every value that is filled in passes one of the quoting functions.
var templates = gotemplate.Must(gotemplate.New("").Delims("<%", "%>").Funcs(gotemplate.FuncMap{
	"hcl": hclString, "yaml": strconv.Quote, "shell": shellWord,
}).ParseFS(templateFiles, "templates/*"))

func hclString(text string) string {
	return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
}

var (
	plainWord = regexp.MustCompile(`^[\w./,:-]+$`)
	// plainPath has nothing that ansible.cfg would take for a comment, a variable or a template.
	plainPath = regexp.MustCompile(`^~?[\w./@+-]+$`)
)

// shellWord quotes text for sh, bash and zsh.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// configuration returns the files of the general configuration.
func configuration() ([]file, error) {
	var files []file
	err := fs.WalkDir(collection.Project, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(collection.Project, name)
		files = append(files, file{path: path.Join(configDir, name), text: text})
		return err
	})
	return files, err
}

// projectPaths returns every file that a project may have.
func projectPaths() ([]string, error) {
	files, err := configuration()
	paths := append(slices.Clone(templated), certificateFile)
	for _, f := range files {
		paths = append(paths, f.path)
	}
	return paths, err
}

// fields are what the templates fill in.
type fields struct {
	Defaults
	Endpoint, Host    string
	Pins              []string
	SavedCertificate  bool
	Passphrase, Token string
	IdentityFile      string
	Example           string // HCL
	StaticExample     bool
}

func (s *setup) fields() fields {
	f := fields{
		Defaults: s.defaults, Endpoint: s.endpoint.String(), Host: s.endpoint.host,
		SavedCertificate: s.trust.Untrusted != nil, Passphrase: rand.Text() + rand.Text(),
		Example: s.example(), StaticExample: !s.source.container,
	}
	for _, pin := range s.trust.pins {
		f.Pins = append(f.Pins, withColons(pin))
	}
	if s.token.typed {
		f.Token = s.token.whole()
	}
	if identity := s.identityFile(); plainPath.MatchString(identity) {
		f.IdentityFile = identity
	}
	return f
}

// files returns the whole project. Its file fleet-vms.yml is last, so that a folder that has it has the rest.
func (s *setup) files() ([]file, error) {
	files, err := configuration()
	if err != nil {
		return nil, err
	}
	if certificate := s.trust.Untrusted; certificate != nil {
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
		files = append(files, file{path: certificateFile, text: text})
	}
	fields := s.fields()
	for _, name := range templated {
		var filled bytes.Buffer
		if err := templates.ExecuteTemplate(&filled, strings.TrimPrefix(path.Base(name), ".")+".tmpl", fields); err != nil {
			return nil, err
		}
		text := filled.Bytes()
		if name == tfvarsFile {
			text = hclwrite.Format(text)
		}
		files = append(files, file{path: name, text: text, private: name == secretsFile})
	}
	return files, nil
}
