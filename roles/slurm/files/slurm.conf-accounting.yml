---
# More settings for slurm.conf, used while slurm_accounting is true. slurm_settings changes or removes any of them.
# The settings of slurmdbd.conf are in roles/slurm_database/vars/main.yml.
#
# gpufleet computes these keys. slurm_settings can change them too:
#   AccountingStorageHost      the first host of the group slurm_controller
#   AccountingStorageTRES      gres/gpu, and each type of GPU that the nodes have
#   AccountingStorageEnforce   see slurm_enforce_accounts

AccountingStorageType: accounting_storage/slurmdbd
AccountingStoragePort: 6819
AccountingStoreFlags: job_comment,job_script

# Fair share and QOS decide the order of the queue. Waiting time counts a tenth as much.
PriorityType: priority/multifactor
PriorityWeightAge: 1000
PriorityWeightFairshare: 10000
PriorityWeightQOS: 10000
