package store

import (
	"cmp"
	"maps"
	"os"
	"strings"

	"gopkg.in/ini.v1"

	"fleet.vms/internal/fault"
)

// awsProfile is one profile, as AWS's shared files have it between them.
type awsProfile struct {
	name      string
	keys      map[string]string
	endpoints map[string]string // by service, from the services section that it names
}

func readAWSProfile(args s3Arguments) (awsProfile, error) {
	named := args.text("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	p := awsProfile{name: cmp.Or(named, "default"), keys: map[string]string{}, endpoints: map[string]string{}}
	configFile := cmp.Or(firstVariable("AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"), "~/.aws/config")
	config, err := readSharedFiles(args.paths("shared_config_files", configFile))
	if err != nil {
		return p, err
	}
	credentialsFile := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials")
	credentials, err := readSharedFiles(args.paths("shared_credentials_files", credentialsFile))
	if err != nil {
		return p, err
	}
	found := false
	take := func(file *ini.File, name string) {
		if section, err := file.GetSection(name); err == nil {
			found = true
			maps.Copy(p.keys, section.KeysHash())
		}
	}
	if p.name == "default" {
		take(config, p.name)
	}
	take(config, "profile "+p.name)
	take(credentials, p.name)
	if !found && p.name != "default" {
		return p, fault.New(fault.Environment, "Unknown AWS profile",
			"The shared files on this machine have no profile %.100q.", p.name).In(args.At).
			Then("Add it to ~/.aws/credentials, or correct profile or AWS_PROFILE.")
	}
	for _, service := range config.Section("services " + p.keys["services"]).Keys() {
		for _, setting := range service.NestedValues() {
			if name, value, _ := strings.Cut(setting, "="); strings.TrimSpace(name) == "endpoint_url" {
				p.endpoints[service.Name()] = strings.TrimSpace(value)
			}
		}
	}
	return p, nil
}

// readSharedFiles lays each file over those before it. One that is missing is empty.
func readSharedFiles(paths []string) (*ini.File, error) {
	all := ini.Empty(ini.LoadOptions{
		InsensitiveKeys: true, AllowNestedValues: true, SkipUnrecognizableLines: true, SpaceBeforeInlineComment: true,
		IgnoreContinuation: true,
	})
	for _, path := range paths {
		text, err := readFile(path)
		if err != nil {
			return nil, fault.New(fault.Environment, "Unreadable AWS file", "%w.", err).
				Then("Make it readable for this user.")
		}
		if all.Append(text) != nil { // The error would quote the line, which may hold a key.
			return nil, fault.New(fault.Environment, "Unreadable AWS file", "%s is no INI file.", path).
				Then("Check its brackets and quotes.")
		}
	}
	return all, nil
}
