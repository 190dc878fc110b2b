package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// LoginPath takes a password, and gives a ticket.
const LoginPath = "/access/ticket"

const ticketLife = time.Hour // Proxmox honours a ticket for two

// Login is what a client proves itself with: its token, or else its ticket, or else its password.
type Login struct {
	Token, Ticket      string
	Username, Password string
}

// Login returns the client's credentials. Those that it does not use are empty, but for the password.
func (c *Client) Login() Login {
	s := c.settings
	login := Login{Token: s.token, Username: s.username, Password: s.password}
	if s.token == "" && s.csrf != "" {
		login.Ticket = s.ticket
	}
	return login
}

type session struct {
	Ticket  string `json:"ticket"`
	CSRF    string `json:"CSRFPreventionToken"`
	User    string `json:"username"`
	NeedTFA Int    `json:"NeedTFA"`
	since   time.Time
}

// LogIn sees to it that the client has a ticket for its password, and returns the user as Proxmox names it.
func (c *Client) LogIn(ctx context.Context) (string, error) {
	current, err := c.login(ctx)
	return current.User, err
}

func (c *Client) credentials(ctx context.Context) (http.Header, error) {
	login := c.Login()
	header := http.Header{}
	if login.Token != "" {
		header.Set("Authorization", "PVEAPIToken="+login.Token)
		return header, nil
	}
	current := session{Ticket: login.Ticket, CSRF: c.settings.csrf}
	if login.Ticket == "" {
		var err error
		if current, err = c.login(ctx); err != nil {
			return nil, err
		}
	}
	header.Set("Cookie", "PVEAuthCookie="+current.Ticket)
	header.Set("CSRFPreventionToken", current.CSRF)
	return header, nil
}

func (c *Client) login(ctx context.Context) (session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.session.since) < ticketLife {
		return c.session, nil
	}
	form := url.Values{"username": {c.settings.username}, "password": {c.settings.password}}
	switch {
	case c.settings.otp == "":
	case c.session.Ticket == "":
		form.Set("otp", c.settings.otp)
	default: // the code is spent, and Proxmox renews a ticket that is given as the password
		form.Set("password", c.session.Ticket)
	}
	r := newRequest(http.MethodPost, LoginPath, form)
	fresh := session{since: time.Now()}
	answer, err := c.exchange(ctx, r, nil)
	if err == nil {
		err = decode(r, answer, &fresh)
	}
	if err != nil {
		return session{}, err
	}
	if fresh.NeedTFA != 0 {
		return session{}, &Error{
			Method: r.Method, Path: r.Path, Code: http.StatusUnauthorized,
			Reason: "this user needs a second factor: set otp, or use a ticket or an API token",
		}
	}
	c.session = fresh
	return fresh, nil
}
