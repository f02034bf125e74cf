# dist.sh sets the variables, and fills dist/tree.
name: ebbctl
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: science
maintainer: The ebbctl maintainers
description: |
  Feedback controllers from a robot's equations
  ebbctl trains and verifies a control law. ebbrun runs it at a fixed rate,
  on a simulated plant or on hardware that is wired to a Raspberry Pi.
contents:
  - { src: dist/tree, dst: /usr, type: tree }
  - { src: packaging/ebbrun.env, dst: /etc/ebbrun/ebbrun.env, type: config, file_info: { mode: 0644 } }
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
