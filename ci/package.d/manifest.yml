# The broker as a Cloud Foundry app. Keep the file of variables outside this folder, which is
# uploaded whole:  cf push --vars-file ../eks-broker-vars.yml
applications:
  - name: eks-broker
    buildpacks: [binary_buildpack]
    command: PATH="$PWD/bin:$PATH" exec eks-broker serve
    instances: 2
    memory: 1G
    # Not /ready: a restart does not fix a database.
    health-check-type: http
    health-check-http-endpoint: /live
    # The default is a second, and one slower answer restarts the app.
    health-check-invocation-timeout: 10
    services: [eks-broker-db]
    env:
      SECURITY_USER_NAME: ((user_name))
      SECURITY_USER_PASSWORD: ((user_password))
      AWS_ACCESS_KEY_ID: ((aws_access_key_id))
      AWS_SECRET_ACCESS_KEY: ((aws_secret_access_key))
      AWS_REGION: ((aws_region))
      AWS_ZONE: ((zone))
      EKS_BROKER_DEPLOYMENT: ((deployment))
      EKS_BROKER_PERMISSIONS_BOUNDARY: ((permissions_boundary))
      EKS_BROKER_ROLE_PATH: ((role_path))
      EKS_BROKER_EGRESS_CIDRS: ((egress_cidrs))
      EKS_BROKER_DNS_RESOLVERS: ((dns_resolvers))
      # The authority of the database's certificate. Put the file in this folder.
      EKS_BROKER_DATABASE_CA: database-ca.pem
