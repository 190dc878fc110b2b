package pvesim

import "strings"

var (
	wholeNumber = integer(0, unbounded)
	configIDs   = listOf(configID)
	digestRule  = atMost(40)
	shortName   = configID.and(atMost(40)) // of a snapshot
)

// takes is the schema of a route's parameters. A required one has a ! after its name.
func takes(sets ...rules) schema {
	sc := schema{fields: rules{}}
	for marked, r := range merge(sets...) {
		name, required := strings.CutSuffix(marked, "!")
		sc.fields[name] = r
		if required {
			sc.required = append(sc.required, name)
		}
	}
	return sc
}

// onlyWith allows a parameter only together with another.
func (sc schema) onlyWith(name, other string) schema {
	sc.needs = editable(sc.needs)
	sc.needs[name] = other
	return sc
}

// andOptions also allows the options of a guest of this type.
func (sc schema) andOptions(kind Type) schema {
	sc.optionsOf = kind
	return sc
}

// checkParams names every faulty parameter at once, those in the path too. It fills in options.
func (c *call) checkParams(sc schema) error {
	sc.fields = merge(sc.fields)
	sent := editable(c.Params)
	if store := c.vars["store"]; store != "" && sent["storage"] == store {
		delete(sent, "storage") // Proxmox's name for the store in the path, which a client may repeat
	}
	for name, value := range c.vars {
		sent[name] = value
		if _, described := sc.fields[name]; !described {
			sc.fields[name] = rules{"vmid": vmID}[name]
		}
	}
	c.options = map[string]string{}
	for name, value := range sent {
		_, own := sc.fields[name]
		_, kept := keptOptions[name]
		if o, known := lookupOption(sc.optionsOf, name); known && sc.optionsOf != "" && !own && !kept {
			sc.fields[name], c.options[name] = o.rule, value
		}
	}
	return badParams(sc.faults("", sent))
}

// checkRootParams refuses the given parameters to all but root.
func (c *call) checkRootParams(names ...string) error {
	for _, name := range names {
		if value := c.Params[name]; value != "" && value != "0" && !c.account.isRoot() {
			return badParam(name, "Only root may use this option.")
		}
	}
	return nil
}
