---
_grafana_version: "{{ grafana_version or '12.1.1' }}"
_grafana_repositories:
  Debian:
    url: https://apt.grafana.com
    key_name: gpg-full.key # apt refuses the repository with gpg.key alone
    key: /usr/share/keyrings/grafana.asc
    file: /etc/apt/sources.list.d/grafana.list
  RedHat:
    url: https://rpm.grafana.com
    key_name: gpg.key
    key: /etc/pki/rpm-gpg/RPM-GPG-KEY-grafana
    file: /etc/yum.repos.d/grafana.repo
_grafana_repository: "{{ _grafana_repositories[ansible_facts.os_family] }}"
_grafana_package_copy: /var/cache/{{ grafana_package | basename }}
