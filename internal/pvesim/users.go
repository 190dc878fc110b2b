package pvesim

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
)

var (
	userName = atMost(64).and(
		format(like(`[^\s:/]+@[A-Za-z][A-Za-z0-9._-]+`), "value 'VALUE' does not look like a valid user name"))
	userID     = rules{"userid!": userName}
	userFields = merge(each("firstname lastname", atMost(1024)), rules{
		"enable": boolean, "expire": wholeNumber, "email": atMost(254), "comment": atMost(2048), "keys": nil,
		"groups": listOf(groupName),
	})
	tokenID     = rules{"tokenid": matching(`[A-Za-z][A-Za-z0-9._-]+`)}
	tokenFields = rules{"expire": wholeNumber, "privsep": boolean, "comment": nil}
)

func newPassword(place, value string) error {
	if len(value) < 8 {
		return errors.New("value must be at least 8 characters long")
	}
	return atMost(64)(place, value)
}

const (
	toChangeUsers = "/access/groups User.Modify"
	tokenPath     = "/users/{userid}/token/{tokenid}" //nolint:gosec // a route
)

var userRoutes = []route{
	accessRoute("GET", "/users", "", (*Server).listUsers, rules{"full": boolean}),
	accessRoute("POST", "/users", toChangeUsers, (*Server).createUser,
		userID, userFields, rules{"password": newPassword}),
	accessRoute("GET", "/users/{userid}", toChangeUsers+" Sys.Audit", (*Server).readUser),
	accessRoute("PUT", "/users/{userid}", toChangeUsers, (*Server).updateUser, userFields, rules{"append": boolean}),
	accessRoute("DELETE", "/users/{userid}", toChangeUsers, (*Server).deleteUser),
	accessRoute("GET", "/users/{userid}/token", toChangeUsers, (*Server).listTokens),
	accessRoute("POST", tokenPath, toChangeUsers, (*Server).createToken, tokenID, tokenFields),
	accessRoute("GET", tokenPath, toChangeUsers, (*Server).readToken),
	accessRoute("PUT", tokenPath, toChangeUsers, (*Server).updateToken, tokenFields, rules{"delete": oneOf("comment")}),
	accessRoute("DELETE", tokenPath, toChangeUsers, (*Server).deleteToken),
}

// users returns root and those who can log in too.
func (s *Server) users() map[string]Settings {
	all := map[string]Settings{"root@pam": {"enable": "1", "expire": "0"}}
	for _, a := range s.accounts {
		user, _, _ := strings.Cut(a.id, "!")
		all[user] = all["root@pam"]
	}
	return merge(all, s.directory.Users)
}

func (s *Server) findUser(id string) error {
	if s.users()[id] == nil {
		return fmt.Errorf("no such user ('%s')", id)
	}
	return nil
}

func (s *Server) listUsers(c *call) (any, error) {
	rows, all := []object{}, s.users()
	for _, id := range sortedKeys(all) {
		if id != c.account.id && !s.holds(c, "/access/groups", "User.Modify", "Sys.Audit") {
			continue
		}
		row := merge(all[id], Settings{"userid": id}).row("enable expire")
		if !isTrue(c.Params["full"]) {
			delete(row, "groups")
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) readUser(c *call) (any, error) {
	user := s.users()[c.vars["userid"]]
	row := user.row("enable expire")
	row["groups"] = append([]string{}, splitList(user["groups"])...)
	return row, s.findUser(c.vars["userid"])
}

func (s *Server) needRealm(c *call, user string) error {
	return s.need(c, "/access/realm/"+user[strings.LastIndex(user, "@")+1:], "Realm.AllocateUser")
}

func (s *Server) createUser(c *call) (any, error) {
	id := c.Params["userid"]
	if err := s.needRealm(c, id); err != nil {
		return nil, err
	}
	if s.findUser(id) == nil {
		return nil, fmt.Errorf("create user failed: user '%s' already exists", id)
	}
	return nil, failedTo("create user", s.saveUser(c, id, Settings{"enable": "1", "expire": "0"}))
}

func (s *Server) updateUser(c *call) (any, error) {
	id := c.vars["userid"]
	err := s.findUser(id)
	if err == nil {
		err = s.saveUser(c, id, s.users()[id])
	}
	return nil, failedTo("update user", err)
}

func (s *Server) saveUser(c *call, id string, before Settings) error {
	user := merge(before, c.sent(userFields))
	if isTrue(c.Params["append"]) {
		user["groups"] += "," + before["groups"]
	}
	groups := sortedSet(user["groups"])
	for _, group := range groups {
		if s.directory.Groups[group] == nil {
			return fmt.Errorf("no such group '%s'", group)
		}
	}
	user["groups"] = strings.Join(groups, ",")
	s.directory.Users[id] = withoutBlanks(user)
	return nil
}

// deleteUser takes the user's tokens and ACL entries with it.
func (s *Server) deleteUser(c *call) (any, error) {
	id := c.vars["userid"]
	if err := s.needRealm(c, id); err != nil {
		return nil, err
	}
	delete(s.directory.Users, id)
	s.directory.dropEntries("ugid", id)
	for token := range s.directory.Tokens {
		if strings.HasPrefix(token, id+"!") {
			delete(s.directory.Tokens, token)
			s.directory.dropEntries("ugid", token)
		}
	}
	return nil, nil
}

func (c *call) tokenInPath() string { return c.vars["userid"] + "!" + c.vars["tokenid"] }

func (s *Server) listTokens(c *call) (any, error) {
	rows := []object{}
	for _, id := range sortedKeys(s.directory.Tokens) {
		if name, own := strings.CutPrefix(id, c.vars["userid"]+"!"); own {
			rows = append(rows, merge(s.directory.Tokens[id], Settings{"tokenid": name}).row("expire privsep"))
		}
	}
	return rows, s.findUser(c.vars["userid"])
}

func (s *Server) createToken(c *call) (any, error) {
	id := c.tokenInPath()
	if err := s.findUser(c.vars["userid"]); err != nil {
		return nil, err
	}
	if s.directory.Tokens[id] != nil {
		return nil, badParam("tokenid", "Token already exists.")
	}
	token := withoutBlanks(merge(Settings{"privsep": "1", "expire": "0"}, c.sent(tokenFields)))
	s.directory.Tokens[id] = token
	return object{"info": token.row("expire privsep"), "value": uuid.NewString(), "full-tokenid": id}, nil
}

func (s *Server) readToken(c *call) (any, error) {
	token := s.directory.Tokens[c.tokenInPath()]
	if token == nil {
		return nil, firstError(s.findUser(c.vars["userid"]),
			fmt.Errorf("no such token '%s' for user '%s'", c.vars["tokenid"], c.vars["userid"]))
	}
	return token.row("expire privsep"), nil
}

func (s *Server) updateToken(c *call) (any, error) {
	if _, err := s.readToken(c); err != nil {
		return nil, err
	}
	token, err := c.edited(s.directory.Tokens[c.tokenInPath()], tokenFields)
	if err != nil {
		return nil, err
	}
	s.directory.Tokens[c.tokenInPath()] = token
	return s.readToken(c)
}

func (s *Server) deleteToken(c *call) (any, error) {
	_, err := s.readToken(c)
	delete(s.directory.Tokens, c.tokenInPath())
	s.directory.dropEntries("ugid", c.tokenInPath())
	return nil, err
}
