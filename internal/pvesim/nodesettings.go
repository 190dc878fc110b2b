package pvesim

import (
	"time"
)

// What a node says of itself can be read, but not changed. Its names and addresses are those kept for examples.

var nodeSettingRoutes = []route{
	on("GET", "/nodes/{node}/dns", (*Server).readDNS).taking(takes()),
	on("GET", "/nodes/{node}/time", (*Server).readTime).taking(takes()),
}

func (s *Server) readDNS(c *call) (any, error) {
	return object{"search": "example.com", "dns1": "192.0.2.53"}, s.need(c, "/nodes/"+c.vars["node"], "Sys.Audit")
}

func (s *Server) readTime(c *call) (any, error) {
	now := time.Now().Unix()
	return object{"timezone": "UTC", "time": now, "localtime": now}, s.need(c, "/nodes/"+c.vars["node"], "Sys.Audit")
}
