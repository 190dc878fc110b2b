package pvesim

import "strings"

// The names that a firewall rule can use.

var macros = map[string]string{
	"Amanda": "udp/10080 tcp/10080", "Auth": "tcp/113", "BGP": "tcp/179", "BitTorrent": "tcp/6881:6889 udp/6881",
	"BitTorrent32": "tcp/6881:6999 udp/6881", "Ceph": "tcp/6789 tcp/3300 tcp/6800:7300",
	"Citrix": "tcp/1494 udp/1604 tcp/2598", "CVS": "tcp/2401", "DAAP": "tcp/3689 udp/3689", "DCC": "tcp/6277",
	"DHCPfwd": "udp/67:68/67:68", "DHCPv6": "udp/546:547/546:547", "Distcc": "tcp/3632", "DNS": "udp/53 tcp/53",
	"Finger": "tcp/79", "FTP": "tcp/21", "Git": "tcp/9418", "GNUnet": "tcp/2086 udp/2086 tcp/1080 udp/1080",
	"GRE": "47", "HKP": "tcp/11371", "HTTP": "tcp/80", "HTTPS": "tcp/443", "ICPV2": "udp/3130", "ICQ": "tcp/5190",
	"IMAP": "tcp/143", "IMAPS": "tcp/993", "IPIP": "94", "IPsec": "udp/500/500 50", "IPsecah": "udp/500/500 51",
	"IPsecnat": "udp/500 udp/4500 50", "IRC": "tcp/6667", "Jetdirect": "tcp/9100", "L2TP": "udp/1701",
	"LDAP": "tcp/389", "LDAPS": "tcp/636", "Mail": "tcp/25 tcp/465 tcp/587", "MDNS": "udp/5353",
	"MSNP": "tcp/1863", "MSSQL": "tcp/1433", "Munin": "tcp/4949", "MySQL": "tcp/3306",
	"NeighborDiscovery": "icmpv6/router-solicitation icmpv6/router-advertisement " +
		"icmpv6/neighbor-solicitation icmpv6/neighbor-advertisement",
	"NNTP": "tcp/119", "NNTPS": "tcp/563", "NTP": "udp/123", "OpenVPN": "udp/1194", "OSPF": "89",
	"PCA": "udp/5632 tcp/5631", "Ping": "icmp/echo-request", "PMG": "tcp/8006", "POP3": "tcp/110",
	"POP3S": "tcp/995", "PostgreSQL": "tcp/5432", "PPtP": "47 tcp/1723", "Printer": "tcp/515", "Razor": "tcp/2703",
	"Rdate": "tcp/37", "RDP": "tcp/3389", "RIP": "udp/520", "RNDC": "tcp/953", "Rsync": "tcp/873",
	"SANE": "tcp/6566", "SixXS": "tcp/3874 udp/3740 41 udp/5072,8374",
	"SMB": "udp/135,445 udp/137:139 udp/1024:65535/137 tcp/135,139,445", "SMBswat": "tcp/901", "SMTP": "tcp/25",
	"SMTPS": "tcp/465", "SNMP": "udp/161:162 tcp/161", "SPAMD": "tcp/783", "SPICEproxy": "tcp/3128",
	"Squid": "tcp/3128", "SSH": "tcp/22", "Submission": "tcp/587", "SVN": "tcp/3690", "Syslog": "udp/514 tcp/514",
	"Telnet": "tcp/23", "Telnets": "tcp/992", "TFTP": "udp/69", "Time": "tcp/37",
	"Trcrt": "udp/33434:33524 icmp/echo-request", "VNC": "tcp/5900:5999", "VNCL": "tcp/5500",
	"Web": "tcp/80 tcp/443", "Webcache": "tcp/8080", "Webmin": "tcp/10000", "Whois": "tcp/43",
}

// icmpTypes are by IP version.
var icmpTypes = map[int][]string{
	4: strings.Fields(`
		any echo-reply destination-unreachable network-unreachable host-unreachable protocol-unreachable
		port-unreachable fragmentation-needed source-route-failed network-unknown host-unknown network-prohibited
		host-prohibited TOS-network-unreachable TOS-host-unreachable communication-prohibited
		host-precedence-violation precedence-cutoff source-quench redirect network-redirect host-redirect
		TOS-network-redirect TOS-host-redirect echo-request router-advertisement router-solicitation time-exceeded
		ttl-zero-during-transit ttl-zero-during-reassembly parameter-problem ip-header-bad required-option-missing
		timestamp-request timestamp-reply address-mask-request address-mask-reply`),
	6: strings.Fields(`
		destination-unreachable no-route communication-prohibited beyond-scope address-unreachable
		port-unreachable failed-policy reject-route packet-too-big time-exceeded ttl-zero-during-transit
		ttl-zero-during-reassembly parameter-problem bad-header unknown-header-type unknown-option echo-request
		echo-reply router-solicitation router-advertisement neighbor-solicitation neighbour-solicitation
		neighbor-advertisement neighbour-advertisement redirect`),
}

// protocolNames are those of Debian's /etc/protocols, each with its number, and icmpv6.
var protocolNames = strings.Fields(`
	ip 0 hopopt 0 icmp 1 igmp 2 ggp 3 ipencap 4 st 5 tcp 6 egp 8 igp 9 pup 12 udp 17 hmp 20 xns-idp 22 rdp 27
	iso-tp4 29 dccp 33 xtp 36 ddp 37 idpr-cmtp 38 ipv6 41 ipv6-route 43 ipv6-frag 44 idrp 45 rsvp 46 gre 47 esp
	50 ah 51 skip 57 ipv6-icmp 58 ipv6-nonxt 59 ipv6-opts 60 rspf 73 vmtp 81 eigrp 88 ospf 89 ax.25 93 ipip 94
	etherip 97 encap 98 pim 103 ipcomp 108 vrrp 112 l2tp 115 isis 124 sctp 132 fc 133 mobility-header 135
	udplite 136 mpls-in-ip 137 manet 138 hip 139 shim6 140 wesp 141 rohc 142 ethernet 143 mptcp 262 icmpv6`)

// serviceNames are those of Debian's /etc/services.
var serviceNames = strings.Fields(`
	acr-nema afpovertcp afs3-bos afs3-callback afs3-fileserver afs3-kaserver afs3-prserver afs3-rmtsys
	afs3-update afs3-vlserver afs3-volser amanda amandaidx amidxtape amqp amqps asf-rmcp asp auth babel
	bacula-dir bacula-fd bacula-sd bbs bgp bgpd biff binkp bootpc bootps canna cfengine chargen cisco-sccp
	clc-build-daemon clearcase cmip-agent cmip-man codaauth2 codasrv codasrv-se csync2 cvspserver daap
	datametrics daytime db-lsp dcap dhcpv6-client dhcpv6-server dicom dict dircproxy discard distcc domain
	domain-s echo epmap epmd exec f5-globalsite f5-iquery fax fido finger font-service freeciv fsp ftp ftp-data
	ftps ftps-data gdomap gds-db git gnunet gnutella-rtr gnutella-svc gopher gpsd gris groupwise gsidcap gsiftp
	gsigatekeeper hkp http http-alt https hylafax iax icpv2 imap2 imaps ingreslock ipp iprop ipsec-nat-t ipx
	ircd ircs-u isakmp iscsi-target isisd isns iso-tsap kamanda kerberos kerberos-adm kerberos-master kerberos4
	kermit klogin kpasswd krb-prop kshell l2f ldap ldaps ldp login lotusnote mailq mdns microsoft-ds moira-db
	moira-update moira-ureg mon ms-sql-m ms-sql-s ms-wbt-server mtn munin mysql mysql-proxy nbd netbios-dgm
	netbios-ns netbios-ssn netstat nfs nntp nntps nqs nrpe nsca ntalk ntp ntske nut omniorb openvpn ospf6d
	ospfapi ospfd passwd-server pawserv pop3 pop3s poppassd postgresql predict printer proofd ptp-event
	ptp-general puppet qmqp qmtp qotd radius radius-acct radmin-port redis remctl ripd ripngd rmiregistry
	rmtcfg rootd route rpc2portmap rplay rsync rtcm-sc104 rtsp sa-msg-port saft sane-port sge-execd sge-qmaster
	sgi-cad sgi-cmsd sgi-crsd sgi-gcd shell sieve silc sip sip-tls skkserv smtp smux snmp snmp-trap snpp socks
	spamd ssh submission submissions sunrpc supfiledbg supfilesrv suucp svn svrloc syslog syslog-tls sysrqd
	systat tacacs talk tcpmux telnet telnets tfido tftp time tinc tproxy uucp venus venus-se webmin who whois
	wnn6 x11 x11-1 x11-2 x11-3 x11-4 x11-5 x11-6 x11-7 xdmcp xinetd xmms2 xmpp-client xmpp-server xtel xtelw
	z3950 zabbix-agent zabbix-trapper zebra zebrasrv zephyr-clt zephyr-hm zephyr-srv zope zope-ftp zserv`)
