package pvesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Request is one call to the API.
type Request struct {
	Method string
	Path   string // under /api2/json, such as /nodes/pve1/qemu/100/config
	Route  string // such as "PUT /nodes/{node}/qemu/{vmid}/config"
	Params map[string]string
	VMID   int // from the path or the parameters; 0 if there is none
	Status int // for Hooks.After: the answer about to be sent, or 0 if the connection is dropped
}

// IsWrite reports whether the request asks for a change. A login or a ping is a POST, but no write.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && r.Path != loginPath && !strings.HasSuffix(r.Path, "/agent/ping")
}

// call is a request while it is handled.
type call struct {
	Request
	vars    map[string]string // the route's {names}
	options map[string]string // the parameters that are options of a guest
	lists   url.Values        // Params, before the values of a name are joined
	file    *received         // of an upload
	account *account
	fault   *Fault
}

type handler func(*Server, *call) (any, error)

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimRight(strings.TrimPrefix(r.URL.Path, "/api2/json"), "/")
	c := &call{Request: Request{Method: r.Method, Path: path}}
	handle := c.route()
	if err := c.read(r); err != nil {
		sendError(w, err)
		return
	}
	delete(c.Params, "_dc") // the web interface's way around caches
	c.VMID = number(cmp.Or(c.vars["vmid"], c.Params["vmid"]))
	data, err := s.answer(c, handle, r)
	if err != nil {
		sendError(w, err)
		return
	}
	sendData(w, data)
}

// answer runs a request to its end, whether or not the client is still there.
func (s *Server) answer(c *call, handle handler, r *http.Request) (encoded, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[c.Route]++
	s.pause(s.options.Latency)
	if before := s.hooks.Before; before != nil {
		s.unlocked(func() { before(c.Request) })
	}
	logged := &Event{}
	if c.IsWrite() {
		event := Event{Kind: Write, Action: c.Route, Method: c.Method, Path: c.Path, Params: c.Params}
		logged = s.log(event, s.guests[c.VMID])
		logged.VMID = c.VMID
		logged.Name = cmp.Or(logged.Name, c.Params["name"], c.Params["hostname"])
	}
	data, err := s.handleWithFault(c, handle, r)
	answer := encode(data)
	c.Status = statusOf(err)
	logged.Status = c.Status
	if c.IsWrite() {
		clear(s.listings)
	}
	if after := s.hooks.After; after != nil {
		s.unlocked(func() { after(c.Request) })
	}
	return answer, err
}

func (s *Server) handleWithFault(c *call, handle handler, r *http.Request) (any, error) {
	c.fault = s.takeFault(c.Request)
	if c.faultAt(Before) {
		return nil, c.fault.err()
	}
	if c.Path != loginPath {
		c.account = s.authenticate(r)
		if c.account == nil {
			return nil, s.unauthenticated(r)
		}
	}
	if err := c.checkRepeats(); err != nil {
		return nil, err
	}
	if c.vars["node"] == localhost {
		c.vars["node"] = s.options.Nodes[0]
	}
	if err := s.reach(c.vars["node"]); err != nil {
		return nil, err
	}
	data, err := handle(s, c)
	if c.faultAt(After) {
		return nil, c.fault.err()
	}
	return data, err
}

// checkRepeats lets a parameter say again what the path says, but nothing else.
func (c *call) checkRepeats() error {
	for _, name := range pathParams {
		if value, sent := c.Params[name]; sent && c.vars[name] != "" && value != c.vars[name] {
			return badParam(name, "duplicate parameter (already defined in URI) with conflicting values!")
		}
	}
	return nil
}

var pathParams = strings.Fields("node vmid poolid sid rule group pos name cidr iface id groupid roleid userid")

// read fills in Params, and the file of an upload.
func (c *call) read(r *http.Request) (err error) {
	switch {
	case len(r.TransferEncoding) > 0:
		return &refusal{status: http.StatusNotImplemented, reason: "chunked transfer encoding not supported"}
	case c.Route == uploadRoute && r.ContentLength > 0:
		return c.readUpload(r)
	}
	if c.lists, err = readParams(r); err != nil {
		return &refusal{status: http.StatusBadRequest, reason: "unable to parse the request: " + err.Error()}
	}
	c.Params = make(map[string]string, len(c.lists))
	for name, values := range c.lists {
		c.Params[name] = strings.Join(values, ",")
	}
	return nil
}

// readParams merges the query with a form or JSON body. A name has several values if it is repeated, or is a list.
func readParams(r *http.Request) (url.Values, error) {
	r.Body = http.MaxBytesReader(nil, r.Body, 512<<10)
	if err := r.ParseForm(); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") || r.ContentLength == 0 {
		return r.Form, nil
	}
	var body map[string]any
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	if err := decoder.Decode(&body); err != nil {
		return nil, err
	}
	for name, value := range body {
		if value != nil {
			r.Form[name] = paramTexts(value)
		}
	}
	return r.Form, nil
}

func paramTexts(value any) []string {
	switch value := value.(type) {
	case bool:
		return []string{fmt.Sprint(bit(value))}
	case []any:
		var items []string
		for _, item := range value {
			items = append(items, paramTexts(item)...)
		}
		return items
	}
	return []string{fmt.Sprint(value)}
}

// route finds the handler, and fills in Route and vars.
func (c *call) route() handler {
	segments := strings.Split(c.Path, "/")
	for _, r := range routes {
		if r.method != c.Method {
			continue
		}
		if vars, ok := r.match(segments); ok {
			c.Route = r.method + " " + r.pattern
			c.vars = vars
			return r.handle
		}
	}
	c.Route = c.Method + " " + c.Path
	return func(*Server, *call) (any, error) {
		return nil, notImplemented(c.Route)
	}
}

func notImplemented(request string) error {
	return &refusal{status: http.StatusNotImplemented, reason: "Method '" + request + "' not implemented"}
}

type route struct {
	method, pattern string
	segments        []string
	handle          handler
}

func on(method, pattern string, handle handler) route {
	return route{method, pattern, strings.Split(pattern, "/"), handle}
}

// taking checks the parameters first. A route without it takes any.
func (r route) taking(params schema) route {
	handle := r.handle
	r.handle = func(s *Server, c *call) (any, error) {
		if err := c.checkParams(params); err != nil {
			return nil, err
		}
		return handle(s, c)
	}
	return r
}

// match lets {volume} and {cidr}, whose values can hold slashes, take the rest of the path.
func (r route) match(segments []string) (map[string]string, bool) {
	last := len(r.segments) - 1
	if (r.segments[last] == "{volume}" || r.segments[last] == "{cidr}") && len(segments) > last {
		segments = append(segments[:last:last], strings.Join(segments[last:], "/"))
	}
	if len(segments) != len(r.segments) {
		return nil, false
	}
	for i, want := range r.segments {
		if want != segments[i] && !strings.HasPrefix(want, "{") {
			return nil, false
		}
	}
	vars := map[string]string{}
	for i, want := range r.segments {
		if strings.HasPrefix(want, "{") {
			vars[strings.Trim(want, "{}")] = segments[i]
		}
	}
	return vars, true
}
